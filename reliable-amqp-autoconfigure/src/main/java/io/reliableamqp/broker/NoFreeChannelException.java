package io.reliableamqp.broker;

import java.io.IOException;

/** The connection works, but has as many channels as it may have. */
public final class NoFreeChannelException extends IOException {

    NoFreeChannelException(String message) {
        super(message);
    }
}
