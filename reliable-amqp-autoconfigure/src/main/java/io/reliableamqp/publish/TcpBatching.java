package io.reliableamqp.publish;

import java.net.Socket;
import java.net.SocketException;
import org.jspecify.annotations.Nullable;

/**
 * Lets sends that are written back to back share TCP segments, by turning Nagle's algorithm on for all but the last. The
 * client flushes after each message, which would wake the broker for each.
 */
final class TcpBatching implements AutoCloseable {
    /** With fewer there is nothing to share, as the first leaves at once. */
    private static final int FEWEST_SENDS = 3;

    private @Nullable Socket batching;
    private int left;

    /** @param socket null if it is out of reach, as Netty's is */
    TcpBatching(@Nullable Socket socket, int sends) throws SocketException {
        left = sends;
        if (socket != null && sends >= FEWEST_SENDS && socket.getTcpNoDelay()) {
            socket.setTcpNoDelay(false);
            batching = socket;
        }
    }

    /** The last send takes along whatever the kernel still holds. */
    void beforeSend() throws SocketException {
        if (--left == 0) {
            close();
        }
    }

    /** Also call it before a request to the broker, so that the request is not held back. */
    @Override
    public void close() throws SocketException {
        Socket socket = batching;
        batching = null;
        if (socket != null) {
            socket.setTcpNoDelay(true);
        }
    }
}
