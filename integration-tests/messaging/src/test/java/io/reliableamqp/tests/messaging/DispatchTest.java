package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.DeadLetters;
import io.reliableamqp.ReliableHandler;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.autoconfigure.Listeners;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.TopicExchange;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.aot.hint.ExecutableMode;
import org.springframework.aot.hint.RuntimeHints;
import org.springframework.aot.hint.TypeReference;
import org.springframework.aot.hint.annotation.ReflectiveRuntimeHintsRegistrar;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.messaging.handler.annotation.Payload;

/** Which queue a listener reads, and which method gets a message. */
class DispatchTest extends OnSharedBroker {

    record Placed(String id) {}

    record Refund(String id) {}

    record Invoice(String id) {}

    @ReliableListener(queue = "${q}", exchange = "${x}")
    static class Billing {
        final List<String> runs = seen();
        volatile boolean mended;

        @ReliableHandler(routingKeys = "order.placed")
        void on(Placed event) {
            runs.add("placed " + event.id());
            if (event.id().equals("failing") && !mended) {
                throw new IllegalStateException();
            }
        }

        @ReliableHandler(routingKeys = {"refund.*", "#.returned"})
        CompletionStage<String> on(Refund event) {
            runs.add("refund " + event.id());
            return CompletableFuture.completedFuture("refunded " + event.id());
        }

        @ReliableHandler
        void on(Invoice event) {
            runs.add("invoice " + event.id());
        }

        @ReliableHandler(type = "Note")
        void note(Map<String, String> event) {
            runs.add("note " + event.get("id"));
        }
    }

    abstract static class Fallback {
        final List<String> runs = seen();

        @ReliableHandler(isDefault = true)
        void other(Message message) {
            runs.add("other " + message.getMessageProperties().getMessageId());
        }
    }

    @ReliableListener(queue = "${q}.once", orderBy = "payload.id", idempotent = true, concurrency = 4)
    static class OrderedOnce extends Fallback {
        @ReliableHandler
        void on(Placed event) {
            runs.add("placed");
            if (runs.size() == 1) {
                throw new IllegalStateException();
            }
        }

        @ReliableHandler
        void on(Refund event) {
            runs.add("refund");
        }
    }

    private void send(String to, String key, String type, String id) {
        wire.send(to, key, Wire.withId(id).type(type), "{\"id\":\"" + id + "\"}");
    }

    @Test
    void eachMessageReachesItsMethodOnEveryAttemptOrIsParked() {
        Billing billing = new Billing();
        OrderedOnce once = new OrderedOnce();
        App app = start(billing, once, MemoryInbox.class);
        String replies = wire.queue(queue + ".replies");

        send(exchange, "order.placed", null, "a");
        wire.send(exchange, "refund.full", Wire.withId("b").replyTo(replies), "{\"id\":\"b\"}");
        send(exchange, "returned", "Unknown", "c");
        send("", queue, "Invoice", "d");
        wire.send("", queue, Wire.withId("e").headers(Map.of("__TypeId__", Invoice.class.getName())), "{\"id\":\"e\"}");
        send("", queue, "Note", "f");
        send("", queue, "java.lang.Runtime", "untaken");
        send(exchange, "order.placed", "Invoice", "ambiguous");
        wire.bind(queue, exchange, "refund.#");
        send(exchange, "refund.too.long", null, "unmatched");
        send(exchange, "order.placed", null, "failing");

        List<Delivery> parked = wire.take(dlq, 3);
        assertThat(Wire.idsOf(parked)).containsExactly("untaken", "ambiguous", "unmatched");
        assertThat(parked).allMatch(each -> Wire.header(each, "reliable-reason").equals("unreadable"));
        assertThat(Wire.header(parked.get(0), "reliable-error")).contains("java.lang.Runtime", "isDefault");
        assertThat(Wire.header(parked.get(1), "reliable-error")).contains("on(Placed)", "on(Invoice)");
        assertThat(Wire.text(wire.take(replies))).isEqualTo("refunded b");
        eventually(() -> assertThat(copy(billing.runs)).hasSize(8));
        eventually(() -> assertThat(wire.depth(dlq)).isOne());
        billing.mended = true;
        app.bean(DeadLetters.class).replay(queue);
        eventually(() -> assertThat(String.join(", ", copy(billing.runs)))
                .isEqualTo(
                        "placed a, refund b, refund c, invoice d, invoice e, note f" + ", placed failing".repeat(3)));

        for (String type : List.of("Placed", "Placed", "Refund", "Else")) {
            wire.send(
                    "",
                    queue + ".once",
                    Wire.withId(type).type(type).contentType("application/json"),
                    "{\"id\":\"1\"}");
        }
        eventually(() -> assertThat(copy(once.runs)).containsExactly("placed", "placed", "refund", "other Else"));
        assertAllSettled(app);
    }

    @Test
    void aMessageThatIsSentOnWithOurHeadersGoesByItsNewRoutingKey() {
        Billing billing = new Billing();
        start(billing);
        Map<String, Object> retriedOnce = Map.of(
                "reliable-queue",
                queue,
                "reliable-attempts",
                1,
                "reliable-exchange",
                exchange,
                "reliable-routing-key",
                "order.placed");

        wire.send(exchange, "refund.full", Wire.withId("m").headers(retriedOnce), "{\"id\":\"a\"}");

        eventually(() -> assertThat(copy(billing.runs)).containsExactly("refund a"));
    }

    sealed interface Payment extends Serializable {}

    record Card(String number) implements Payment {}

    @ReliableListener(queue = "${q}")
    static class Payments {
        final List<Payment> runs = seen();

        @ReliableHandler
        void on(Payment payment) {
            runs.add(payment);
        }
    }

    @Test
    void whatTheTemplateSerializesReachesTheMethodForItsSealedType() {
        Payments payments = new Payments();

        start(payments).template().convertAndSend(queue, new Card("4"));

        eventually(() -> assertThat(copy(payments.runs)).containsExactly(new Card("4")));
    }

    @Test
    void aheadOfTimeProcessingKeepsTheMethodsAndTheirPayloads() throws Exception {
        RuntimeHints hints = new RuntimeHints();

        new ReflectiveRuntimeHintsRegistrar().registerRuntimeHints(hints, Billing.class);

        assertThat(hints)
                .matches(each -> invoked(each, Billing.class).contains("on(" + Refund.class.getName() + ")"))
                .matches(each -> invoked(each, Refund.class).contains("id()"));
    }

    private static List<String> invoked(RuntimeHints hints, Class<?> type) {
        return hints.reflection()
                .getTypeHint(type)
                .methods()
                .filter(method -> method.getMode() == ExecutableMode.INVOKE)
                .map(method -> method.getName()
                        + method.getParameterTypes().stream()
                                .map(TypeReference::getName)
                                .collect(Collectors.joining(",", "(", ")")))
                .toList();
    }

    static class Named {
        final List<String> runs = seen();

        @ReliableListener(queue = "#{'${q}.a, ${q}.b'.split(',')}")
        @ReliableListener(queue = "#{{@work, '${q}.c'}}", id = "many")
        @ReliableListener(
                queue = "#{@work}.audit",
                exchange = "#{@shop}",
                routingKeys = {"#{{'one', 'two'}}", "shard.#{1 + 2}"},
                retryDelays = "#{{'50ms', T(java.time.Duration).ofSeconds(2)}}",
                converter = "${absent:#{null}}")
        void on(Message message) {
            runs.add(message.getMessageProperties().getConsumerQueue());
        }

        // The same kind of message, so it does not matter which of the two gets one.
        @ReliableListener(queue = "${q}.a", id = "competing")
        void also(Message message) {
            on(message);
        }
    }

    static class Declared {
        @Bean
        Queue work(@Value("${q}") String name) {
            return new Queue(name);
        }

        @Bean
        TopicExchange shop(@Value("${x}") String name) {
            return new TopicExchange(name);
        }
    }

    @Test
    void anExpressionMayGiveAListOrABean() {
        Named named = new Named();
        App app = closing(App.on(node)
                .with(
                        "q=" + queue,
                        "x=" + exchange,
                        "reliable-amqp.listeners.many.concurrency=3",
                        "reliable-amqp.listeners.many.prefetch=7",
                        "reliable-amqp.listeners.many-" + queue + ".concurrency=5")
                .start(named, Declared.class));

        assertThat(Stream.of("many-" + queue, "many-" + queue + "-c")
                        .map(id -> app.bean(Listeners.class).get(id).settings())
                        .map(settings -> settings.concurrency() + "/" + settings.prefetch()))
                .containsExactly("5/7", "3/7");
        assertThat(app.bean(RabbitListenerEndpointRegistry.class).getListenerContainerIds())
                .containsExactlyInAnyOrder(
                        queue + "-a",
                        queue + "-b",
                        "many-" + queue,
                        "many-" + queue + "-c",
                        queue + "-audit",
                        "competing");
        List.of(".a", ".b", "", ".c").forEach(suffix -> send("", queue + suffix, null, "m"));
        List.of("one", "two", "shard.3").forEach(key -> send(exchange, key, null, "m"));

        eventually(() -> assertThat(copy(named.runs))
                .map(name -> name.substring(queue.length()))
                .containsExactlyInAnyOrder(".a", ".b", "", ".c", ".audit", ".audit", ".audit"));
        assertThat(wire.depth(queue + ".audit.retry.50ms") + wire.depth(queue + ".audit.retry.2s"))
                .isZero();
    }

    static class Expressions {
        @ReliableListener(queue = "${queue:${q}}", exchange = "${exchange:${x}}", routingKeys = "${keys:a}")
        void on(String body) {}
    }

    static class TwoTypes {
        @ReliableListener(queue = "${q}")
        void on(Placed event) {}

        @ReliableListener(queue = "${q}", id = "${other:${q}}")
        void on(Refund event) {}
    }

    static class TwoKeys {
        @ReliableListener(queue = "${q}", exchange = "${x}", routingKeys = "placed")
        void placed(String event) {}

        @ReliableListener(queue = "${q}", exchange = "${x}", routingKeys = "refunded", id = "other")
        void refunded(String event) {}
    }

    @ReliableListener(queue = "${q}")
    static class TwoHandlers {
        @ReliableHandler(routingKeys = "order.*.eu")
        void on(Placed event) {}

        @ReliableHandler(routingKeys = "${keys:refund}")
        void on(Refund event) {}

        @ReliableHandler
        void on(Invoice event) {}

        @ReliableHandler(type = "${type:Note}")
        void on(String event) {}
    }

    @ReliableListener(queue = "${q}")
    static class TwoDefaults extends Fallback {
        @ReliableHandler(isDefault = true)
        void on(String event) {}
    }

    @ReliableListener(queue = "${q}")
    static class Untyped {
        @ReliableHandler
        void on(Message message) {}
    }

    @ReliableListener(queue = "${q}")
    static class NoHandler {}

    static class NoListener extends Fallback {}

    static class PartOfPayload {
        @ReliableListener(queue = "${q}")
        void on(@Payload("id") String id) {}
    }

    static class TakesStage {
        @ReliableListener(queue = "${q}")
        void on(CompletionStage<Placed> event) {}
    }

    static class GivesStages {
        @ReliableListener(queue = "${q}")
        Optional<List<CompletionStage<Void>>> on(Placed event) {
            return Optional.empty();
        }
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '"', textBlock = """
            Expressions | queue=#{new Object()}                    | gives a java.lang.Object
            Expressions | queue=#{new java.util.ArrayList()}       | gives no name
            Expressions | queue=a.#{{'b','c'}}                     | cannot be part of a name
            Expressions | exchange=#{{'a','b'}}                    | takes one name
            Expressions | keys=#{{'a',true}}                       | gives a java.lang.Boolean
            TwoTypes    | a=b                                      | @ReliableHandler
            TwoTypes    | other=other                              | @ReliableHandler
            TwoKeys     | a=b                                      | @ReliableHandler
            TwoHandlers | keys=#.placed.*                          | could both take
            TwoHandlers | type=Invoice                             | could both take
            TwoHandlers | reliable-amqp.listeners.Q.batch-size=5   | batchSize on a class
            TwoDefaults | a=b                                      | could both take
            Untyped     | a=b                                      | no payload class
            NoHandler   | a=b                                      | no @ReliableHandler
            NoListener  | a=b                                      | would never run
            PartOfPayload | a=b                                    | @Payload with an expression
            TakesStage  | a=b                                      | Take the payload itself
            GivesStages | a=b                                      | before its work is finished
            """)
    void whatWouldMisleadAMessageStopsStartUp(String listener, String setting, String reason) throws Exception {
        Class<?> type = Class.forName(DispatchTest.class.getName() + "$" + listener);

        assertThatThrownBy(() -> closing(app(setting.replace("Q", queue)).start(type)))
                .hasStackTraceContaining(reason);
    }
}
