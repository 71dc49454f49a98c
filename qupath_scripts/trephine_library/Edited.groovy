package trephine_library

/** Going on would replace objects that somebody has reviewed. */
class Edited extends Refusal {
    Edited(String message) {
        super(message)
    }
}
