package io.reliableamqp.publish;

import java.net.Socket;
import java.net.SocketException;
import org.jspecify.annotations.Nullable;

/**
 * Lets messages that are written back to back share TCP segments. The client flushes after each one, which would wake
 * the broker for each. The last message takes along whatever the kernel still holds.
 */
final class TcpBatching implements AutoCloseable {
    /** With fewer there is nothing to share, as the first leaves at once. */
    private static final int WORTHWHILE = 3;

    private @Nullable Socket delaying;
    private int left;

    /** @param socket null if it is out of reach */
    TcpBatching(@Nullable Socket socket, int sends) throws SocketException {
        left = sends;
        if (socket != null && sends >= WORTHWHILE && socket.getTcpNoDelay()) {
            socket.setTcpNoDelay(false);
            delaying = socket;
        }
    }

    void beforeSend() throws SocketException {
        if (--left == 0) {
            close();
        }
    }

    /** Also call it before asking the broker anything, so that the question does not wait. */
    @Override
    public void close() throws SocketException {
        Socket socket = delaying;
        delaying = null;
        if (socket != null) {
            socket.setTcpNoDelay(true);
        }
    }
}
