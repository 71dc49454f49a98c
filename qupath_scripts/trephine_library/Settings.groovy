package trephine_library

import qupath.lib.plugins.parameters.ParameterList

/** Checks on the settings at the top of a script, so that a slip is named and not ignored. */
class Settings {
    /** `given` must hold a number under each of `keys`, and nothing else. */
    static void requireNumbers(String name, Object given, List<String> keys) {
        if (given !instanceof Map || given.keySet() != keys.toSet() || given.values().any { it !instanceof Number })
            throw new Refusal("The setting `${name}` takes a number for each of ${keys.join(', ')}; it is ${given}.")
    }

    /** QuPath only logs a value that a plugin cannot read, and goes on with its own. */
    static void requireParameters(String name, Object given, ParameterList known) {
        if (given !instanceof Map)
            throw new Refusal("The setting `${name}` takes names with values; it is ${given}.")
        given.each { key, value ->
            if (!known.getParameters().get(key)?.setStringLastValue(Locale.US, value.toString()))
                throw new Refusal("The setting `${name}` holds ${key}: ${value}, which QuPath does not accept.")
        }
    }

    static void requireList(String name, Object given) {
        if (given !instanceof List)
            throw new Refusal("The setting `${name}` takes a list, such as [\"a\", \"b\"]; it is ${given}.")
    }
}
