package io.reliableamqp.publish;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

class TcpBatchingTest {
    @AutoClose
    private final Socket socket = new Socket();

    /** Whether each send would leave at once, and then whether whatever follows would. */
    private List<Boolean> leavesAtOnce(int announced, int written) throws IOException {
        List<Boolean> atOnce = new ArrayList<>();
        try (TcpBatching batching = new TcpBatching(socket, announced)) {
            for (int i = 0; i < written; i++) {
                batching.beforeSend();
                atOnce.add(socket.getTcpNoDelay());
            }
        }
        atOnce.add(socket.getTcpNoDelay());
        return atOnce;
    }

    @Test
    void neitherTheLastSendNorAnythingAfterItIsHeldBack() throws IOException {
        socket.setTcpNoDelay(true);

        assertThat(leavesAtOnce(1, 1)).containsExactly(true, true);
        assertThat(leavesAtOnce(3, 3)).containsExactly(false, false, true, true);
        assertThat(leavesAtOnce(3, 1)).containsExactly(false, true);
    }

    @Test
    void keepsTheApplicationsChoiceOfNaglesAlgorithm() throws IOException {
        socket.setTcpNoDelay(false);

        assertThat(leavesAtOnce(3, 3)).containsOnly(false);
    }
}
