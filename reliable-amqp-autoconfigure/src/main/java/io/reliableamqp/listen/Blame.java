package io.reliableamqp.listen;

/** What a failure that {@code pauseOn} names is put down to. */
enum Blame {
    /** It spends an attempt. */
    MESSAGE,
    /** It is set aside until another message succeeds, or none is left to try. */
    DEPENDENCY,
    /** The prefetch holds nothing else to try, so it waits in a retry queue and makes room. */
    DEPENDENCY_AND_NO_ROOM
}
