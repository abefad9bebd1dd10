package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.steadily;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.RefusedException;
import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.BooleanSupplier;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;

/** A send is called stored only if it is, and refused only if it is not. */
class UncertainSendTest {

    private static Message message(String id, int bytes) {
        return MessageBuilder.withBody(new byte[bytes]).setMessageId(id).build();
    }

    private static Set<String> idsWhere(Map<String, CompletableFuture<Void>> sends, Predicate<Throwable> failure) {
        return sends.keySet().stream()
                .filter(id -> failure.test(
                        sends.get(id).handle((sent, thrown) -> thrown).join()))
                .collect(Collectors.toSet());
    }

    @Test
    void anExchangeDeletedUnderLoadCallsNoStoredMessageRefused() throws Exception {
        RabbitNode node = RabbitNode.shared();
        try (Wire wire = new Wire(node);
                App app = App.on(node).start()) {
            for (int round = 0; round < 3; round++) {
                String name = wire.queue(Wire.unique("doomed"));
                wire.bind(name, name, "#");
                Map<String, CompletableFuture<Void>> sends = new HashMap<>();
                for (String id : Wire.ids(2500)) {
                    sends.put(id, app.publisher().publish(name, "key", message(id, 10)));
                }
                sends.get("100").join();
                wire.call(channel -> channel.exchangeDelete(name));
                sends.put("after", app.publisher().publish(name, "key", message("after", 10)));

                Set<String> refused = idsWhere(sends, RefusedException.class::isInstance);
                Set<String> confirmed = idsWhere(sends, Objects::isNull);
                app.template().send(name, message("last", 0));
                Set<String> stored = new HashSet<>(Wire.idsOf(wire.drain(name)));

                assertThat(refused.stream().filter(stored::contains).count()).isZero();
                assertThat(stored.containsAll(confirmed)).isTrue();
                assertThat(confirmed).doesNotContain("after");
            }
        }
    }

    @Test
    void everySendToAnExchangeThatNeverExistedIsRefused() {
        try (App app = App.on(RabbitNode.shared()).start()) {
            Map<String, CompletableFuture<Void>> sends = new HashMap<>();
            Wire.ids(1000).forEach(id -> sends.put(id, app.publisher().publish("misspelt", "key", message(id, 10))));

            assertThat(idsWhere(sends, RefusedException.class::isInstance)).hasSize(1000);
        }
    }

    @Test
    void aSendWhoseConfirmWasLostIsNotCalledUnroutableLater() throws Exception {
        RabbitNode node = RabbitNode.shared();
        try (Wire wire = new Wire(node);
                TcpProxy proxy = node.proxy();
                App app = App.on(proxy)
                        .with("reliable-amqp.publisher.timeout=60s")
                        .start()) {
            String name = wire.queue(Wire.unique("unbound"));
            wire.bind(name, name, "#");
            app.template().send(name, "key", message("first", 0));
            CompletableFuture<Void> send;
            try (Fault fault = proxy.dropReplies()) {
                send = app.publisher().publish(name, "key", message("stored", 0));
                eventually(() -> assertThat(wire.depth(name)).isEqualTo(2));
                wire.call(channel -> channel.queueUnbind(name, name, "#"));
                proxy.cut();
            }

            assertThatThrownBy(send::join).hasCauseInstanceOf(UnconfirmedException.class);
        }
    }

    /** Netty gives up a write after a while, and leaves the connection open. */
    @Test
    @Tag("slow")
    void aWriteThatFailsOnNettyMakesNoConfirmMatchTheWrongSend() throws Exception {
        try (RabbitNode node = RabbitNode.start();
                Wire wire = new Wire(node)) {
            var client = node.connectionFactory();
            Duration writeTimeout = Duration.ofMillis(200);
            BooleanSupplier full = Boot.useNetty(client, writeTimeout);
            String queue = wire.queue("netty", "x-queue-type", "classic");
            try (App app = App.on(node)
                    .with("reliable-amqp.publisher.timeout=40s")
                    .start(new CachingConnectionFactory(client))) {
                Map<String, CompletableFuture<Void>> sends = new HashMap<>();
                app.template().send(queue, message("first", 0));
                try (Fault alarm = node.memoryAlarm()) {
                    try (Fault frozen = node.freeze()) {
                        Wire.ids(2000)
                                .forEach(id -> sends.put(id, app.publisher().publish("", queue, message(id, 10_000))));
                        steadily(
                                writeTimeout.multipliedBy(5),
                                () -> assertThat(full.getAsBoolean()).isTrue());
                    }
                }

                assertThat(idsWhere(sends, Objects::nonNull)).isEmpty();
                Set<String> lost = new HashSet<>(sends.keySet());
                Wire.idsOf(wire.drain(queue)).forEach(lost::remove);
                assertThat(lost).isEmpty();
                assertThatThrownBy(() -> app.template().send("nowhere", message("unroutable", 0)))
                        .isInstanceOf(UnroutableException.class);
            }
        }
    }
}
