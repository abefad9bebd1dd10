package io.reliableamqp.tests.recovery;

import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.rabbit.connection.AbstractConnectionFactory;
import org.springframework.amqp.rabbit.connection.PooledChannelConnectionFactory;
import org.springframework.amqp.rabbit.connection.ThreadChannelConnectionFactory;

/** Connection factories and queue types other than the default ones. */
class OtherSetupsTest {

    private final RabbitNode node = RabbitNode.shared();
    private final Recorder listener = new Recorder();

    @ParameterizedTest
    @CsvSource({"pooled,false", "thread,false", "thread,true"})
    void springsOtherFactoriesReconnect(String kind, boolean connectedBeforeTheStart) {
        try (TcpProxy proxy = node.proxy()) {
            var client = proxy.connectionFactory();
            client.setAutomaticRecoveryEnabled(true);
            AbstractConnectionFactory factory = kind.equals("pooled")
                    ? new PooledChannelConnectionFactory(client)
                    : new ThreadChannelConnectionFactory(client);
            if (connectedBeforeTheStart) {
                factory.createConnection();
            }
            try (App app = App.on(proxy).with("queue=" + listener.queue).start(listener, factory)) {
                listener.awaitRoundTrip(app);

                proxy.cut();

                listener.awaitRoundTrip(app);
            }
        }
    }

    @Test
    void classicCompanionQueuesRetryAndParkWithNoQuorumQueue() throws Exception {
        AtomicInteger attempts = new AtomicInteger();
        listener.work = message -> {
            attempts.incrementAndGet();
            throw new IllegalStateException("planned");
        };
        try (Wire wire = new Wire(node);
                App app = listener.start(App.on(node)
                        .with(
                                "reliable-amqp.topology.queue-type=classic",
                                "reliable-amqp.topology.companion-queue-type=classic",
                                "reliable-amqp.listener.retry-delays=100ms"))) {
            app.template()
                    .send(
                            listener.queue,
                            MessageBuilder.withBody(new byte[0])
                                    .setMessageId("1")
                                    .build());

            assertThat(Wire.idsOf(wire.take(listener.queue + ".dlq", 1))).containsExactly("1");
            assertThat(attempts).hasValue(2);
            assertThat(node.ctl("list_queues", "name", "type").lines().map(line -> line.split("\t")))
                    .filteredOn(queue -> (queue[0] + ".").startsWith(listener.queue + "."))
                    .hasSize(4)
                    .allMatch(queue -> queue[1].equals("classic"));
        }
    }
}
