package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;
import static org.springframework.amqp.core.Binding.DestinationType.EXCHANGE;
import static org.springframework.amqp.core.Binding.DestinationType.QUEUE;

import com.rabbitmq.client.Channel;
import io.reliableamqp.autoconfigure.Listeners;
import io.reliableamqp.listen.Listener;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Wire;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.core.Binding;
import org.springframework.amqp.core.Declarables;
import org.springframework.amqp.core.DirectExchange;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.annotation.Exchange;
import org.springframework.amqp.rabbit.annotation.QueueBinding;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;

/** Spring's admin declares the application's bindings, and one of their ends is the starter's to declare. */
class BindingBeansTest extends Fixture {

    private Binding bindingOf(String name) {
        return new Binding(name, QUEUE, exchange, "key", null);
    }

    private void assertArrives(App app, Texts listener, String toExchange) {
        app.template().convertAndSend(toExchange, "key", "sent");

        eventually(() -> assertThat(listener.runs).containsExactly("sent"));
        assertThat(Boot.health(app).getStatus().getCode()).isEqualTo("UP");
        assertThat(log.with("NOT_FOUND", queue)).isEmpty();
        assertThat(log.with("NOT_FOUND", exchange)).isEmpty();
    }

    @Test
    void aBeanBindsTheQueueOfAListener() {
        OnQueue listener = new OnQueue();

        App app = closing(app().start(listener, new DirectExchange(exchange), bindingOf(queue)));

        assertArrives(app, listener, exchange);
        wire.queue(queue, "x-delivery-limit", Integer.MAX_VALUE);
    }

    @Test
    void declarablesBindAListenersExchangeItsDeadLettersAndAQueueOfTheSettings() {
        OnExchange listener = new OnExchange();
        String upstream = unique("upstream");
        String configured = unique("configured");
        Declarables bindings = new Declarables(
                new DirectExchange(upstream),
                new Binding(exchange, EXCHANGE, upstream, "key", null),
                new Binding(dlq, QUEUE, upstream, "dead", null),
                bindingOf(configured));

        App app = closing(
                app("reliable-amqp.topology.queues[0].name=" + configured).start(listener, bindings));

        assertArrives(app, listener, upstream);
        app.template().convertAndSend(upstream, "dead", "parked by hand");
        assertThat(bodies(configured)).containsExactly("sent");
        assertThat(bodies(dlq)).containsExactly("parked by hand");
    }

    static class Plain extends Texts {
        @RabbitListener(
                bindings =
                        @QueueBinding(
                                value = @org.springframework.amqp.rabbit.annotation.Queue("${q}.plain"),
                                exchange = @Exchange(name = "${x}", declare = "false"),
                                key = "key"))
        void on(String text) {
            handle(text);
        }
    }

    @Test
    void aPlainListenerBindsToAnExchangeOfTheSettings() {
        Plain listener = new Plain();

        App app = closing(
                app("reliable-amqp.topology.exchanges[0].name=" + exchange).start(listener));

        assertArrives(app, listener, exchange);
    }

    static class ConnectsEarly {
        ConnectsEarly(AmqpAdmin admin) {
            admin.declareQueue(new Queue(unique("early")));
        }
    }

    @Test
    void aBeanMayConnectWhileItIsBeingCreated() {
        OnQueue listener = new OnQueue();

        App app = closing(app().start(ConnectsEarly.class, listener, new DirectExchange(exchange), bindingOf(queue)));

        assertArrives(app, listener, exchange);
    }

    @Test
    void anExistingQueueIsStillUsedAsItIs() {
        classic(queue, Map.of());
        OnQueue listener = new OnQueue();

        App app = closing(app().start(listener, new DirectExchange(exchange), bindingOf(queue)));

        assertArrives(app, listener, exchange);
        classic(queue, Map.of());
    }

    @Test
    void verifyModeMakesNoQueueForABinding() {
        Binding binding = bindingOf(queue);
        binding.setIgnoreDeclarationExceptions(true);

        start(app("reliable-amqp.topology.mode=verify"), new OnQueue(), new DirectExchange(exchange), binding);

        assertThat(exists(queue)).isFalse();
    }

    private App start(App.Builder app, Object... parts) {
        return declared(closing(app.start(parts)));
    }

    @Test
    void aDeletedQueueIsBoundAgainThoughAnotherBindingHasLostItsQueueToo() {
        OnQueue listener = new OnQueue();
        String configured = unique("configured");
        start(
                app("reliable-amqp.topology.queues[0].name=" + configured),
                listener,
                new Declarables(new DirectExchange(exchange), bindingOf(configured), bindingOf(queue)));

        wire.call(channel -> channel.queueDelete(configured));
        wire.call(channel -> channel.queueDelete(queue));

        eventually(() -> assertThat(exists(queue) && wire.consumers(queue) == 1).isTrue());
        wire.send(exchange, "key", Wire.withId("1").contentType("text/plain"), "from outside");
        eventually(() -> assertThat(listener.runs).containsExactly("from outside"));
        assertThat(log.with("ERROR", configured, "was deleted")).hasSize(1);
    }

    @Test
    void aQueueThatSomeoneElseReplacesIsBoundAgain() {
        OnQueue listener = new OnQueue();
        TcpProxy proxy = closing(NODE.proxy());
        start(
                App.on(proxy).with("q=" + queue),
                listener,
                new Declarables(new DirectExchange(exchange), bindingOf(queue)));
        eventually(() -> assertThat(wire.consumers(queue)).isOne());

        try (var stall = proxy.stall()) {
            wire.call(channel -> channel.queueDelete(queue));
            wire.queue(queue, "x-max-length", 1000);
        }

        eventually(() -> {
            wire.send(exchange, "key", Wire.withId("1").contentType("text/plain"), "from outside");
            assertThat(listener.runs).contains("from outside");
        });
    }

    @Test
    void aQueueThatIsReplacedWhileItsListenerIsPausedIsBoundAgain() {
        OnQueue listener = new OnQueue();
        App app = start(listener, new Declarables(new DirectExchange(exchange), bindingOf(queue)));
        Listener running = app.bean(Listeners.class).get(queue);

        running.stop().join();
        wire.call(channel -> channel.queueDelete(queue));
        wire.queue(queue, "x-max-length", 1000);
        running.start().join();

        eventually(() -> {
            wire.send(exchange, "key", Wire.withId("1").contentType("text/plain"), "from outside");
            assertThat(listener.runs).contains("from outside");
        });
    }

    @Test
    @Tag("slow")
    void aListenerResumesWhileAnAlarmBlocksTheAdminsConnection() throws Exception {
        RabbitNode node = closing(RabbitNode.start());
        Wire own = closing(new Wire(node));
        App app = start(
                App.on(node).with("q=" + queue),
                new OnQueue(),
                new Declarables(new DirectExchange(exchange), bindingOf(queue)));
        Listener running = app.bean(Listeners.class).get(queue);
        Channel springs = app.bean(ConnectionFactory.class)
                .createConnection()
                .getDelegate()
                .createChannel();

        try (var alarm = node.memoryAlarm()) {
            eventually(() -> {
                springs.basicPublish("", "nowhere", null, new byte[1]);
                assertThat(running.broker().isSpringsConnectionBlocked()).isTrue();
            });
            for (int pause = 0; pause < 3; pause++) {
                running.stop().join();
                eventually(() -> assertThat(own.consumers(queue)).isZero());
                var unused = running.start();
                eventually(() -> assertThat(own.consumers(queue)).isOne());
            }
        }
    }
}
