package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.util.Base64;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ConnectionSettingsTest extends OnSharedBroker {

    static class Failing {
        @ReliableListener(queue = "${q}")
        void on(String body) {
            throw new IllegalStateException();
        }
    }

    @Test
    void aSendWithNoBrokerSaysWhereItLooked() {
        TcpProxy proxy = closing(node.proxy());
        closing(proxy.refuse());
        App app = closing(
                app("spring.rabbitmq.addresses=127.0.0.1:" + proxy.port(), "reliable-amqp.publisher.timeout=100ms")
                        .start());

        eventually(() -> assertThatThrownBy(() -> app.template().convertAndSend(queue, "text"))
                .hasMessageContaining("cannot connect to RabbitMQ at [127.0.0.1:" + proxy.port() + "]"));
    }

    @Test
    void theNextAddressTakesOver() {
        TcpProxy first = closing(node.proxy());
        TcpProxy second = closing(node.proxy());
        App app = closing(app(
                        "spring.rabbitmq.addresses=127.0.0.1:" + first.port() + ",127.0.0.1:" + second.port(),
                        "spring.rabbitmq.address-shuffle-mode=none")
                .start(Failing.class));
        app.template().convertAndSend(queue, "before");
        assertThat(Wire.text(wire.take(dlq))).isEqualTo("before");
        app.context().stop();
        app.context().start();
        assertThat(second.openConnections()).isZero();

        first.close();
        app.template().convertAndSend(queue, "after");

        assertThat(Wire.text(wire.take(dlq))).isEqualTo("after");
        assertThat(second.openConnections()).isEqualTo(3);
    }

    @Test
    void anSslBundleSecuresSendsListenersAndCopies(@TempDir Path folder) throws Exception {
        Path store = folder.resolve("broker.p12");
        Process keytool = new ProcessBuilder(
                        Path.of(System.getProperty("java.home"), "bin", "keytool")
                                .toString(),
                        "-genkeypair",
                        "-alias",
                        "broker",
                        "-keyalg",
                        "RSA",
                        "-dname",
                        "CN=localhost",
                        "-ext",
                        "SAN=ip:127.0.0.1,dns:localhost",
                        "-keystore",
                        store.toString(),
                        "-storepass",
                        "secret")
                .start();
        assertThat(keytool.waitFor()).isZero();
        KeyStore keys = KeyStore.getInstance(store.toFile(), "secret".toCharArray());
        Path certificate =
                pem(folder, "CERTIFICATE", keys.getCertificate("broker").getEncoded());
        Path key = pem(
                folder,
                "PRIVATE KEY",
                keys.getKey("broker", "secret".toCharArray()).getEncoded());
        int port = org.springframework.test.util.TestSocketUtils.findAvailableTcpPort();

        RabbitNode secure = closing(RabbitNode.start(
                "listeners.ssl.1 = 127.0.0.1:" + port,
                "ssl_options.certfile = " + certificate,
                "ssl_options.keyfile = " + key));
        App app = closing(app(
                        "spring.rabbitmq.port=" + port,
                        "spring.rabbitmq.ssl.bundle=broker",
                        "spring.ssl.bundle.pem.broker.truststore.certificate=" + certificate.toUri())
                .start(Failing.class));
        app.template().convertAndSend(queue, "private");

        assertThat(secure.ctl("list_connections", "--no-table-headers", "ssl").lines())
                .containsExactly("true", "true", "true");
        assertThat(Wire.text(closing(new Wire(secure)).take(dlq))).isEqualTo("private");
    }

    private static Path pem(Path folder, String kind, byte[] encoded) throws IOException {
        return Files.writeString(
                folder.resolve(kind.replace(' ', '-') + ".pem"),
                "-----BEGIN %s-----\n%s\n-----END %s-----\n"
                        .formatted(kind, Base64.getMimeEncoder().encodeToString(encoded), kind));
    }
}
