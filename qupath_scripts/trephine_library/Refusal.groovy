package trephine_library

/** What was asked for cannot be done. The message is for the user: it names the cause and the fix. */
class Refusal extends RuntimeException {
    Refusal(String message) {
        // QuPath prints an error's stack trace, which would bury the message.
        super(message, null, false, false)
    }
}
