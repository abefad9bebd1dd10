package io.reliableamqp.test;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import java.io.IOException;
import java.net.ConnectException;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.time.Duration;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class TcpProxyTest {

    private ServerSocket listener;
    private TcpProxy proxy;
    private Socket client;
    private Socket server;

    @BeforeEach
    void connect() throws IOException {
        listener = new ServerSocket(0, 50, Support.ADDRESS);
        proxy = TcpProxy.to(listener.getLocalPort());
        client = dial();
        server = listener.accept();
    }

    @AfterEach
    void close() throws IOException {
        proxy.close();
        client.close();
        server.close();
        listener.close();
    }

    @Test
    void aCutEndsBothSides() throws IOException {
        assertThat(proxy.openConnections()).isOne();
        proxy.cut();
        assertThat(client.getInputStream().read()).isEqualTo(-1);
        assertThat(server.getInputStream().read()).isEqualTo(-1);
        assertThat(proxy.openConnections()).isZero();
    }

    @Test
    void exactlyTheGivenBytesPassBeforeTheCut() throws IOException {
        proxy.cutAfter(3);
        client.getOutputStream().write(new byte[] {1, 2, 3, 4, 5});
        assertThat(server.getInputStream().readAllBytes()).containsExactly(1, 2, 3);
    }

    @Test
    void refusalMeetsOnlyNewConnectionsAndOnlyUntilCleared() throws IOException {
        try (Fault refusal = proxy.refuse()) {
            assertThatThrownBy(this::dial).isInstanceOf(ConnectException.class);
            assertPasses(client, server);
        }
        try (Socket second = dial()) {
            await().atMost(Support.SERVER_TIMEOUT).until(() -> proxy.openConnections() == 2);
        }
    }

    @Test
    void aStallBlocksTheWriterAndLosesNothing() throws IOException {
        byte[] sent = new byte[32 << 20];
        new Random(1).nextBytes(sent);
        CompletableFuture<Void> written;
        try (Fault stall = proxy.stall()) {
            written = CompletableFuture.runAsync(
                    () -> Support.run(() -> client.getOutputStream().write(sent)));
            assertSilent(server);
            assertThatThrownBy(() -> written.get(0, SECONDS)).isInstanceOf(TimeoutException.class);
        }
        assertThat(server.getInputStream().readNBytes(sent.length)).isEqualTo(sent);
    }

    @Test
    void requestsArriveWhileRepliesAreDropped() throws IOException {
        try (Fault drop = proxy.dropReplies()) {
            server.getOutputStream().write(1);
            assertPasses(client, server);
            assertSilent(client);
            server.close();
            assertThat(client.getInputStream().readAllBytes()).isEmpty();
        }
    }

    @Test
    void aRoundTripTakesAtLeastTheDelay() throws IOException {
        proxy.delay(Duration.ofMillis(100));
        long start = System.nanoTime();
        assertPasses(client, server);
        assertPasses(server, client);
        assertThat(Duration.ofNanos(System.nanoTime() - start)).isGreaterThanOrEqualTo(Duration.ofMillis(100));
    }

    private Socket dial() throws IOException {
        return new Socket(Support.ADDRESS, proxy.port());
    }

    private static void assertPasses(Socket from, Socket to) throws IOException {
        from.getOutputStream().write(42);
        assertThat(to.getInputStream().read()).isEqualTo(42);
    }

    private static void assertSilent(Socket socket) throws IOException {
        socket.setSoTimeout(200);
        assertThatThrownBy(socket.getInputStream()::read).isInstanceOf(SocketTimeoutException.class);
        socket.setSoTimeout(0);
    }
}
