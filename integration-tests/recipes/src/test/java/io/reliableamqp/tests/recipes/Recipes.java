package io.reliableamqp.tests.recipes;

import com.google.protobuf.Timestamp;
import io.reliableamqp.DeadLetter;
import io.reliableamqp.ListenerInterceptor;
import io.reliableamqp.MessageParkedEvent;
import io.reliableamqp.ReliableHandler;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.RetryLaterException;
import io.reliableamqp.SendInterceptor;
import io.reliableamqp.SendOptions;
import java.time.Duration;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.TopicExchange;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.Bean;
import org.springframework.context.event.EventListener;
import org.springframework.stereotype.Component;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.util.Assert;
import org.springframework.web.client.HttpClientErrorException;
import org.springframework.web.client.HttpServerErrorException;
import org.springframework.web.client.ResourceAccessException;

/** Each nested class is one recipe of docs/recipes.md, which quotes it. */
final class Recipes {
    private Recipes() {}

    static class Expiry {
        @Autowired
        Services orders;

        @Autowired
        RabbitTemplate rabbit;

        @Transactional
        void place(Order order) {
            orders.save(order);
            rabbit.convertAndSend("shop", "expiry.due", order, SendOptions.after(Duration.ofMinutes(30)));
        }

        @ReliableListener(queue = "expiries", exchange = "shop", routingKeys = "expiry.due")
        void expire(Order order) {
            orders.cancelIfUnpaid(order);
        }
    }

    static class Outage {
        @Autowired
        Services crm;

        @ReliableListener(
                queue = "crm",
                pauseOn = {ResourceAccessException.class, HttpServerErrorException.class},
                noRetryFor = HttpClientErrorException.class)
        void on(Order order) {
            crm.call(order);
        }
    }

    static class Quota {
        @Autowired
        Services carrier;

        @ReliableListener(queue = "labels", rateLimit = "10/s")
        void on(Order order) {
            try {
                carrier.call(order);
            } catch (HttpClientErrorException.TooManyRequests e) {
                throw RetryLaterException.pausingListener(Duration.ofMinutes(1));
            }
        }
    }

    record OrderPlaced(String id) {}

    record OrderRefunded(String id) {}

    @Component
    @ReliableListener(queue = "accounting", exchange = "events")
    static class Accounting {
        @Autowired
        Services ledger;

        @ReliableHandler
        void on(OrderPlaced event) {
            ledger.book(event);
        }

        @ReliableHandler
        void on(OrderRefunded event) {
            ledger.book(event);
        }

        @ReliableHandler(isDefault = true)
        void ignore(Message other) {}
    }

    static class Tenants {
        static final ThreadLocal<String> TENANT = new ThreadLocal<>();

        @Bean
        SendInterceptor stampTenant() {
            return (exchange, routingKey, message) ->
                    message.getMessageProperties().setHeader("tenant", TENANT.get());
        }

        @Bean
        ListenerInterceptor restoreTenant() {
            return call -> {
                Assert.state(call.messages().size() == 1, "A batch may mix tenants");
                String tenant = call.messages().get(0).getMessageProperties().getHeader("tenant");
                Assert.hasText(tenant, "The message names no tenant");
                TENANT.set(tenant);
                try {
                    call.proceed();
                } finally {
                    TENANT.remove();
                }
            };
        }
    }

    static class Alerts {
        @Autowired
        Services onCall;

        @EventListener
        void on(MessageParkedEvent event) {
            DeadLetter letter = event.deadLetter();
            onCall.alert(event.listenerId() + " parked " + letter.id() + ": " + letter.exception());
        }
    }

    static class Ticks {
        @Autowired
        Services clock;

        @Autowired
        ReliablePublisher publisher;

        @Bean(defaultCandidate = false)
        static MessageConverter protobuf() {
            return new ProtobufConverter();
        }

        @ReliableListener(queue = "ticks", converter = "protobuf")
        void on(Timestamp tick) {
            clock.book(tick);
        }

        void send(Timestamp tick) {
            publisher
                    .publish("", "ticks", tick, SendOptions.converter(new ProtobufConverter()))
                    .join();
        }
    }

    static class Reminders {
        @Autowired
        RabbitTemplate rabbit;

        @Bean
        static TopicExchange reminders() {
            return new TopicExchange("reminders.v2"); // the old one had setDelayed(true)
        }

        void remind(Order order) {
            rabbit.convertAndSend("reminders.v2", "order.unpaid", order, message -> {
                message.getMessageProperties().setDelayLong(600_000L);
                return message;
            });
        }
    }

    static class Renamed {
        @Autowired
        Services warehouse;

        @ReliableListener(queue = "shipments", id = "fulfilment", idempotent = true, inboxName = "shipments")
        void on(Order order) {
            warehouse.ship(order);
        }
    }

    static class ToQuorum {
        @Autowired
        Services ledger;

        @ReliableListener(queue = "payments", idempotent = true) // the classic queue, with no binding named
        @ReliableListener(
                queue = "payments.v2",
                exchange = "bank",
                routingKeys = "paid",
                idempotent = true,
                inboxName = "payments")
        void on(Order order) {
            ledger.book(order);
        }
    }
}
