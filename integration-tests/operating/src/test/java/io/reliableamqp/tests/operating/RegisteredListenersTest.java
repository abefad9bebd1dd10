package io.reliableamqp.tests.operating;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.micrometer.core.instrument.Meter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.search.Search;
import io.reliableamqp.DeadLetter;
import io.reliableamqp.DeadLetters;
import io.reliableamqp.ListenerSpec;
import io.reliableamqp.ReliableHandler;
import io.reliableamqp.ReliableListeners;
import io.reliableamqp.ReliableListeners.Registration;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Wire;
import jakarta.annotation.PostConstruct;
import java.io.IOException;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.IntFunction;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.context.support.GenericApplicationContext;
import org.springframework.core.ParameterizedTypeReference;
import org.springframework.core.env.Environment;
import org.springframework.messaging.handler.annotation.Header;

/** Listeners that come and go while the application runs. */
class RegisteredListenersTest extends Scenario {

    record Order(String id) {}

    private final String exchange = Wire.unique("x");
    private final Queue<Object> handled = new ConcurrentLinkedQueue<>();

    private ListenerSpec spec() {
        return ListenerSpec.queue(queue).id("tenant").exchange(exchange).routingKeys("acme.#");
    }

    private static List<Meter> metersOf(App app, String id) {
        return List.copyOf(
                Search.in(app.bean(MeterRegistry.class)).tag("listener", id).meters());
    }

    @Test
    void aRegisteredListenerIsLikeAnAnnotatedOneUntilItIsClosed() {
        App app = closing(
                app().with("reliable-amqp.listeners.tenant.max-attempts=1").start(Idle.class));
        ReliableListeners listeners = app.bean(ReliableListeners.class);
        Registration registration = listeners.register(spec().maxAttempts(9), Order.class, order -> {
            if (order.id().equals("bad")) {
                throw new IOException("planned");
            }
            handled.add(order);
        });

        app.template().convertAndSend(exchange, "acme.placed", new Order("bad"));
        app.template().convertAndSend(exchange, "acme.placed", new Order("1"));
        eventually(() -> assertThat(handled).containsExactly(new Order("1")));
        awaitDepth(dlq, 1);
        assertThat(app.bean(DeadLetters.class).peek("tenant", 9))
                .singleElement()
                .returns(1, DeadLetter::attempts);
        assertThat(metersOf(app, "tenant")).isNotEmpty();
        assertThatThrownBy(() -> listeners.register(spec(), Order.class, handled::add))
                .hasMessageContaining("the id 'tenant'");

        listeners.pause("tenant");
        app.template().convertAndSend(exchange, "acme.placed", new Order("2"));
        awaitDepth(queue, 1);
        listeners.resume("tenant");
        eventually(() -> assertThat(handled).hasSize(2));

        registration.close();
        assertThat(listeners.ids()).isEmpty();
        assertThat(metersOf(app, "tenant")).isEmpty();
        assertThat(app.bean(RabbitListenerEndpointRegistry.class).getListenerContainerIds())
                .isEmpty();
        app.template().convertAndSend(exchange, "acme.placed", new Order("3"));
        awaitDepth(queue, 1);
        awaitDepth(dlq, 1);

        listeners.register(spec().batchSize(5), new ParameterizedTypeReference<List<Order>>() {}, handled::add);
        registration.close();
        eventually(() -> assertThat(handled).contains(List.of(new Order("3"))));
        assertThat(listeners.ids()).containsExactly("tenant");
    }

    /** A bean that could register listeners, so that settings may name ids which start-up does not know. */
    record Idle(ReliableListeners listeners) {}

    static class Greeter {
        @ReliableHandler(isDefault = true)
        String on(String name, @Header(AmqpHeaders.CONSUMER_QUEUE) String from) {
            return name + " via " + from;
        }
    }

    record Early(ReliableListeners listeners, Environment environment) {
        @PostConstruct
        void register() {
            listeners.register(ListenerSpec.queue(environment.getProperty("q")), new Greeter());
        }
    }

    @Test
    void anObjectThatIsRegisteredDuringStartUpStartsWithTheOthersAndMayReply() {
        App app = closing(app().start(Early.class));

        assertThat(app.template().convertSendAndReceive(queue, "Ada")).isEqualTo("Ada via " + queue);
    }

    @Test
    void eachRequestHasAnIdAndAClosedApplicationRefusesToRegister() {
        App app = closing(app().start());
        ReliableListeners listeners = app.bean(ReliableListeners.class);
        listeners.register(spec(), new Object() {
            @ReliableHandler(isDefault = true)
            @SuppressWarnings("UnusedMethod")
            String on(Message request) {
                return "id " + request.getMessageProperties().getMessageId();
            }
        });
        Message request = new Message(new byte[0]);

        assertThat(app.template().convertSendAndReceive(queue, request))
                .isNotIn("id null", app.template().convertSendAndReceive(queue, request));
        request.getMessageProperties().setMessageId("own");
        assertThat(app.template().convertSendAndReceive(queue, request)).isEqualTo("id own");

        app.close();
        assertThatThrownBy(() -> listeners.register(spec(), String.class, handled::add))
                .hasMessage("The application is closed");
    }

    @Test
    void aHandlerMayCloseItsOwnRegistration() {
        App app = closing(app().start());
        CompletableFuture<Registration> own = new CompletableFuture<>();
        own.complete(app.bean(ReliableListeners.class).register(spec(), String.class, id -> {
            own.join().close();
            handled.add(id);
        }));
        wire.sendAll(queue, List.of("last", "next"));

        eventually(() -> assertThat(wire.consumers(queue)).isZero());
        awaitDepth(queue, 1);
        assertThat(handled).containsExactly("last");
        assertThat(metersOf(app, "tenant")).isEmpty();
    }

    @Test
    void aBeanThatComesLateConsumesUntilItGoes() {
        App app = closing(app().start());
        GenericApplicationContext context = (GenericApplicationContext) app.context();
        wire.queue(queue);

        context.registerBean("late", Worker.class, () -> worker);
        context.getBean("late");
        assertThat(wire.consumers(queue)).isOne();
        context.removeBeanDefinition("late");
        assertThat(app.bean(ReliableListeners.class).ids()).isEmpty();

        // Spring calls no post-processor for either of these.
        context.getBeanFactory().registerSingleton("singleton", worker);
        wire.sendAll(queue, List.of("1"));
        eventually(() -> assertThat(worker.ids()).containsExactly("1"));
        Worker successor = new Worker();
        context.getDefaultListableBeanFactory().destroySingleton("singleton");
        context.getBeanFactory().registerSingleton("singleton", successor);
        eventually(() -> {
            wire.sendAll(queue, List.of("1"));
            assertThat(successor.ids()).isNotEmpty();
        });
        context.getDefaultListableBeanFactory().destroySingleton("singleton");
        eventually(() -> assertThat(app.bean(ReliableListeners.class).ids()).isEmpty());

        context.registerBean("never asked for", Worker.class, () -> worker);
        wire.sendAll(queue, List.of("2"));
        eventually(() -> assertThat(worker.ids()).endsWith("2"));

        // Its listener's id is taken, and no caller is there to be told.
        context.getBeanFactory().registerSingleton("refused", new Worker());
        eventually(
                () -> assertThat(Boot.health(app).getDetails().get("problems").toString())
                        .contains("'refused'"));
        context.getDefaultListableBeanFactory().destroySingleton("refused");
        eventually(() -> assertThat(Boot.health(app).getStatus().getCode()).isEqualTo("UP"));
    }

    @Test
    @Tag("slow")
    void fiveHundredTenantsLeaveNothingBehind() throws Exception {
        RabbitNode node = closing(RabbitNode.start());
        App app = closing(app(node)
                .with(
                        "reliable-amqp.topology.queue-type=classic",
                        "reliable-amqp.topology.companion-queue-type=classic")
                .start());
        ReliableListeners listeners = app.bean(ReliableListeners.class);
        Set<Thread> threads = ConcurrentHashMap.newKeySet();
        IntFunction<Registration> tenant = number -> listeners.register(
                ListenerSpec.queue("orders." + number)
                        .exchange("shop")
                        .routingKeys(number + ".#")
                        .maxAttempts(1),
                Order.class,
                order -> {
                    threads.add(Thread.currentThread());
                    handled.add(order);
                });
        Supplier<Integer> channels = () -> Integer.valueOf(
                node.ctl("eval", "length(rabbit_channel:list_local()).").strip());
        try (Registration first = tenant.apply(-1)) {
            app.template().convertAndSend("shop", "-1.placed", new Order("-1"));
            eventually(() -> assertThat(handled).hasSize(1));
        }
        int channelsBefore = channels.get();
        Supplier<Collection<Meter>> meters = () -> Search.in(app.bean(MeterRegistry.class))
                .name(name -> name.startsWith("reliable.amqp"))
                .meters();
        int metersBefore = meters.get().size();

        List<Registration> all = IntStream.range(0, 500).mapToObj(tenant).toList();
        IntStream.range(0, 500)
                .forEach(each -> app.template().convertAndSend("shop", each + ".placed", new Order("" + each)));
        eventually(() -> assertThat(new HashSet<>(handled)).hasSize(501));
        ExecutorService closing = Executors.newFixedThreadPool(16);
        all.forEach(each -> closing.execute(each::close));
        closing.shutdown();
        eventually(() -> assertThat(listeners.ids()).isEmpty());

        eventually(() -> assertThat(threads).noneMatch(Thread::isAlive));
        eventually(() -> assertThat(channels.get()).isLessThanOrEqualTo(channelsBefore));
        assertThat(meters.get()).hasSize(metersBefore);
        // A queue that is still wanted would be declared again for this send.
        closing(new Wire(node)).call(channel -> channel.queueDelete("orders.7"));
        assertThatThrownBy(() -> app.template().convertAndSend("shop", "7.placed", new Order("7")))
                .isInstanceOf(UnroutableException.class);
    }
}
