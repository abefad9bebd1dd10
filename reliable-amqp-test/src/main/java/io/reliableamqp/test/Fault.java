package io.reliableamqp.test;

/** A fault that lasts until it is closed. Closing it again does nothing. */
public interface Fault extends AutoCloseable {

    /** Clears the fault, and returns once it is gone. */
    @Override
    void close();
}
