package io.reliableamqp.publish;

import java.net.Socket;
import java.net.SocketException;
import org.jspecify.annotations.Nullable;

/**
 * Lets messages that are written back to back share TCP segments. The client flushes after each one, which would wake
 * the broker for each. The first write after it is closed takes along whatever the kernel still holds.
 */
final class Burst implements AutoCloseable {

    /** With fewer there is nothing to share, as the first leaves at once. */
    private static final int WORTHWHILE = 3;

    private final @Nullable Socket socket;

    /** @param socket null if it is out of reach */
    Burst(@Nullable Socket socket, int messages) throws SocketException {
        this.socket = socket != null && messages >= WORTHWHILE && socket.getTcpNoDelay() ? socket : null;
        if (this.socket != null) {
            this.socket.setTcpNoDelay(false);
        }
    }

    @Override
    public void close() throws SocketException {
        if (socket != null) {
            socket.setTcpNoDelay(true);
        }
    }
}
