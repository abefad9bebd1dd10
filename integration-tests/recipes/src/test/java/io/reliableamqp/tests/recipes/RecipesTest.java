package io.reliableamqp.tests.recipes;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.mockito.ArgumentMatchers.any;
import static org.mockito.Mockito.doAnswer;
import static org.mockito.Mockito.doThrow;
import static org.mockito.Mockito.times;
import static org.mockito.Mockito.verify;
import static org.mockito.Mockito.verifyNoMoreInteractions;

import com.google.protobuf.Timestamp;
import io.reliableamqp.ListenerSpec;
import io.reliableamqp.ReliableListeners;
import io.reliableamqp.test.ReliableAmqpTest;
import io.reliableamqp.test.Traffic;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.mockito.ArgumentCaptor;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.core.Binding;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpStatus;
import org.springframework.test.annotation.DirtiesContext;
import org.springframework.test.context.bean.override.mockito.MockitoBean;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.web.client.HttpClientErrorException;
import org.springframework.web.client.ResourceAccessException;

/** The recipes in one application, with the outbox on. Every send has a tenant, since one recipe demands it. */
@Tag("slow")
@SpringBootTest(
        classes = RecipesTest.Application.class,
        webEnvironment = SpringBootTest.WebEnvironment.NONE,
        properties = {"spring.config.import=classpath:scheduling.yaml", "reliable-amqp.outbox.enabled=true"})
@ReliableAmqpTest
@DirtiesContext
class RecipesTest {

    @EnableAutoConfiguration
    @Import({
        Recipes.Expiry.class,
        Recipes.Outage.class,
        Recipes.Quota.class,
        Recipes.Accounting.class,
        Recipes.Tenants.class,
        Recipes.Alerts.class,
        Recipes.Ticks.class,
        Recipes.Reminders.class,
        Recipes.Renamed.class,
        Recipes.ToQuorum.class
    })
    static class Application {
        @Bean
        Queue classicPayments() {
            return QueueBuilder.durable("payments")
                    .withArgument("x-queue-type", "classic")
                    .build();
        }
    }

    private final Order order = new Order("42");

    @MockitoBean
    Services services;

    @Autowired
    RabbitTemplate rabbit;

    @Autowired
    Traffic traffic;

    @Autowired
    ReliableListeners listeners;

    @BeforeEach
    void chooseTenant() {
        Recipes.Tenants.TENANT.set("acme");
    }

    @AfterEach
    void clearTenant() {
        Recipes.Tenants.TENANT.remove();
    }

    @Test
    void anOrderExpires(@Autowired Recipes.Expiry desk) {
        desk.place(order);

        traffic.advance(Duration.ofMinutes(25));
        assertThat(traffic.handled("expiries")).isEmpty();
        traffic.advance(Duration.ofMinutes(5));
        assertThat(traffic.handled("expiries", Order.class)).containsExactly(order);
        verify(services).cancelIfUnpaid(order);
    }

    @Test
    void anOutageParksNothing() {
        AtomicBoolean down = new AtomicBoolean(true);
        doAnswer(call -> {
                    if (down.get()) {
                        throw new ResourceAccessException("Connection refused");
                    }
                    return null;
                })
                .when(services)
                .call(any());
        List<Order> orders = sendOrders("", "crm", 0, 5);
        traffic.advance(Duration.ofMinutes(3));
        assertThat(traffic.parked("crm")).isEmpty();
        assertThat(traffic.handled("crm")).isEmpty();

        down.set(false);
        traffic.advance(Duration.ofSeconds(15));
        assertThat(traffic.handled("crm", Order.class)).containsExactlyInAnyOrderElementsOf(orders);
    }

    @Test
    void theRateLimitHoldsAndARefusalPausesTheListener() {
        long began = System.nanoTime();
        sendOrders("", "labels", 0, 11);
        assertThat(traffic.handled("labels")).hasSize(11);
        assertThat(Duration.ofNanos(System.nanoTime() - began)).isGreaterThan(Duration.ofSeconds(1));

        doThrow(HttpClientErrorException.create(HttpStatus.TOO_MANY_REQUESTS, "", new HttpHeaders(), null, null))
                .doNothing()
                .when(services)
                .call(order);
        rabbit.convertAndSend("labels", order);
        assertThat(traffic.handled("labels")).hasSize(11);
        traffic.advance(Duration.ofMinutes(1));
        assertThat(traffic.handled("labels")).hasSize(12);
    }

    @Test
    void eachEventTypeReachesItsMethod() {
        Stream.of(new Recipes.OrderPlaced("1"), new Recipes.OrderRefunded("1"), order)
                .forEach(event -> rabbit.convertAndSend("events", "any", event));

        assertThat(traffic.handled("accounting")).hasSize(3);
        verify(services).book(new Recipes.OrderPlaced("1"));
        verify(services).book(new Recipes.OrderRefunded("1"));
        verifyNoMoreInteractions(services);
    }

    @Test
    void theHandlerRunsAsTheSendersTenant() {
        List<String> tenants = new ArrayList<>();
        doAnswer(call -> tenants.add(Recipes.Tenants.TENANT.get()))
                .when(services)
                .ship(any());
        for (String tenant : new String[] {"acme", "globex", null}) {
            Recipes.Tenants.TENANT.set(tenant);
            rabbit.convertAndSend("shipments", order);
        }

        assertThat(traffic.parked("fulfilment")).hasSize(1);
        assertThat(tenants).containsExactly("acme", "globex");
        eventually(() -> verify(services).alert(any()));
    }

    @Test
    void aDeadLetterRaisesAnAlert() {
        doThrow(new IllegalStateException()).when(services).ship(order);
        rabbit.convertAndSend("", "shipments", order, withId("m1"));

        eventually(() -> verify(services).alert("fulfilment parked m1: java.lang.IllegalStateException"));
    }

    @Test
    void protobufTravelsBesideJson(@Autowired Recipes.Ticks ticks) {
        Timestamp tick = Timestamp.newBuilder().setSeconds(300).build();
        ticks.send(tick);

        assertThat(traffic.handled("ticks")).extracting(Message::getBody).containsExactly(tick.toByteArray());
        verify(services).book(tick);
    }

    @Test
    void thePluginsDelayWorksOnAnOrdinaryExchange(@Autowired Recipes.Reminders reminders) {
        ListenerSpec mailer = ListenerSpec.queue("mailer").exchange("reminders.v2");
        try (var registration = listeners.register(mailer, Order.class, services::call)) {
            reminders.remind(order);
            assertThat(traffic.handled("mailer")).isEmpty();

            traffic.advance(Duration.ofMinutes(10));
            assertThat(traffic.handled("mailer", Order.class)).containsExactly(order);
        }
    }

    @Test
    void aRenamedListenerStillKnowsItsDuplicates() {
        listeners.pause("fulfilment");
        try (var before =
                listeners.register(ListenerSpec.queue("shipments").idempotent(true), Order.class, services::ship)) {
            rabbit.convertAndSend("", "shipments", order, withId("old"));
            assertThat(traffic.handled("shipments")).hasSize(1);
        } finally {
            listeners.resume("fulfilment");
        }
        rabbit.convertAndSend("", "shipments", order, withId("old"));
        rabbit.convertAndSend("", "shipments", new Order("43"), withId("new"));

        assertThat(traffic.handled("fulfilment", Order.class)).containsExactly(new Order("43"));
        verify(services).ship(order);
    }

    @Test
    void aMoveToAQuorumQueueLosesAndRepeatsNothing(@Autowired AmqpAdmin admin) {
        admin.declareBinding(new Binding("payments", Binding.DestinationType.QUEUE, "bank", "paid", null));
        listeners.pause("payments");
        List<Order> all = new ArrayList<>(sendOrders("", "payments", 0, 30));
        all.addAll(sendOrders("bank", "paid", 30, 60));
        listeners.resume("payments");
        all.addAll(sendOrders("bank", "paid", 60, 90));

        admin.removeBinding(new Binding("payments", Binding.DestinationType.QUEUE, "bank", "paid", null));

        all.addAll(sendOrders("bank", "paid", 90, 120));
        traffic.awaitIdle();
        listeners.pause("payments");
        assertThat(traffic.parked("payments")).isEmpty();

        admin.deleteQueue("payments", true, true); // only if it is unused and empty

        all.addAll(sendOrders("bank", "paid", 120, 130));
        traffic.awaitIdle();
        ArgumentCaptor<Order> booked = ArgumentCaptor.forClass(Order.class);
        verify(services, times(all.size())).book(booked.capture());
        assertThat(booked.getAllValues()).containsExactlyInAnyOrderElementsOf(all);
    }

    @RepeatedTest(2)
    void whatTheOutboxSendsToAnotherTeamIsSeen(@Autowired TransactionTemplate transaction) {
        transaction.executeWithoutResult(status -> rabbit.convertAndSend("billing", "invoice.due", order));
        transaction.executeWithoutResult(status -> {
            rabbit.convertAndSend("billing", "invoice.due", new Order("rolled back"));
            status.setRollbackOnly();
        });

        assertThat(traffic.sent("billing", Order.class)).containsExactly(order);
    }

    private List<Order> sendOrders(String exchange, String key, int from, int until) {
        List<Order> orders =
                IntStream.range(from, until).mapToObj(id -> new Order("n" + id)).toList();
        orders.forEach(each -> rabbit.convertAndSend(exchange, key, each));
        return orders;
    }

    private static MessagePostProcessor withId(String id) {
        return message -> {
            message.getMessageProperties().setMessageId(id);
            return message;
        };
    }
}
