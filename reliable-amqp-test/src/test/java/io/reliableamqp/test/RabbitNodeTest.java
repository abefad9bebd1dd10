package io.reliableamqp.test;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.MessageProperties;
import java.io.IOException;
import java.net.ConnectException;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class RabbitNodeTest {

    private static RabbitNode node;

    @BeforeAll
    static void start() {
        node = RabbitNode.start("heartbeat = 47");
    }

    @AfterAll
    static void close() {
        node.close();
    }

    @Test
    void takesExtraSettingsAndIsReachedThroughItsProxy() throws Exception {
        try (TcpProxy proxy = node.proxy();
                Connection connection = proxy.connectionFactory().newConnection()) {
            assertThat(connection.getHeartbeat()).isEqualTo(47);
            assertThat(proxy.openConnections()).isOne();
            assertThat(node.version()).matches("\\d+\\.\\d+\\..*");
        }
    }

    @Test
    void comesBackFromAKillWithItsPortAndData() throws Exception {
        try (Connection connection = node.connectionFactory().newConnection()) {
            Channel channel = connection.createChannel();
            channel.queueDeclare("kept", true, false, false, Map.of("x-queue-type", "quorum"));
            node.syncQueues();
            channel.confirmSelect();
            channel.basicPublish("", "kept", MessageProperties.PERSISTENT_BASIC, "one".getBytes(UTF_8));
            channel.waitForConfirmsOrDie(60_000);
        }

        node.kill();
        assertThatThrownBy(node.connectionFactory()::newConnection).isInstanceOf(ConnectException.class);
        node.restart();

        try (Connection connection = node.connectionFactory().newConnection()) {
            assertThat(connection.createChannel().basicGet("kept", true).getBody())
                    .asString(UTF_8)
                    .isEqualTo("one");
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "disk"})
    void anAlarmBlocksPublishersUntilItIsCleared(String resource) throws Exception {
        try (Connection connection = node.connectionFactory().newConnection()) {
            CompletableFuture<String> blocked = new CompletableFuture<>();
            connection.addBlockedListener(blocked::complete, () -> {});
            Channel channel = connection.createChannel();
            channel.confirmSelect();
            try (Fault alarm = resource.equals("memory") ? node.memoryAlarm() : node.diskAlarm()) {
                channel.basicPublish("", "nowhere", null, new byte[1]);
                assertThat(blocked.get(60, SECONDS)).contains(resource);
            }
            assertThat(channel.waitForConfirms(60_000)).isTrue();
        }
    }

    @Test
    void aFrozenNodeAnswersNothingUntilItThaws() throws Exception {
        ConnectionFactory impatient = node.connectionFactory();
        impatient.setHandshakeTimeout(600);
        try (Fault frozen = node.freeze()) {
            assertThatThrownBy(impatient::newConnection).isInstanceOfAny(TimeoutException.class, IOException.class);
        }
        try (Connection connection = node.connectionFactory().newConnection()) {
            assertThat(connection.isOpen()).isTrue();
        }
    }
}
