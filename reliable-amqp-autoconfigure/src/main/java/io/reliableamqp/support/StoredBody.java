package io.reliableamqp.support;

/** A message's body, on the heap or in a temporary file. */
public interface StoredBody {
    int length();

    /** The caller must not change the array. */
    byte[] bytes();

    /** Its SHA-256, which is known also after the release. */
    byte[] digest();

    /** Gives its room back. A second call does nothing. */
    void release();

    /** Whether it is on the heap only because no file could take it. */
    default boolean isUnspilled() {
        return false;
    }
}
