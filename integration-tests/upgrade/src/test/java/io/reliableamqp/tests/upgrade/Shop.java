package io.reliableamqp.tests.upgrade;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.reliableamqp.DeadLetters;
import io.reliableamqp.Outbox;
import io.reliableamqp.ReliableListener;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.transaction.support.TransactionTemplate;

/** An application that runs on both releases. Its main method runs on 0.1.0, and leaves work in every place. */
@EnableAutoConfiguration
class Shop {
    final List<String> orders = new CopyOnWriteArrayList<>();
    final List<String> events = new CopyOnWriteArrayList<>();

    @Value("${failing:false}")
    boolean failing;

    @ReliableListener(
            id = "orders",
            queue = "${q}",
            idempotent = true,
            retryDelays = {"100ms", "20s"},
            maxAttempts = 100,
            noRetryFor = IllegalArgumentException.class)
    void order(String body, Message message) {
        boolean failedBefore =
                message.getMessageProperties().getHeaders().get("reliable-attempts") instanceof Integer attempts
                        && attempts > 0;
        orders.add(failedBefore ? body + " again" : body);
        if (failing && body.equals("parked")) {
            throw new IllegalArgumentException("no such item");
        }
        if (failing && body.equals("retried")) {
            throw new IllegalStateException("not now");
        }
    }

    @ReliableListener(id = "events", queue = "${q}.events", orderBy = "headers['reliable-key']")
    void event(String body, Message message) {
        events.add(body + " " + message.getMessageProperties().getMessageId() + " "
                + message.getMessageProperties().getHeaders().get("reliable-key"));
    }

    public static void main(String[] arguments) throws InterruptedException {
        System.out.println("running on "
                + Outbox.class.getProtectionDomain().getCodeSource().getLocation());
        try (var context = SpringApplication.run(Shop.class, arguments)) {
            String queue = context.getEnvironment().getRequiredProperty("q");
            RabbitTemplate rabbit = context.getBean(RabbitTemplate.class);
            List.of("done", "parked", "retried").forEach(body -> rabbit.send(queue, message(body)));
            // The test ends this process if that takes too long.
            while (!context.getBean(Shop.class).orders.contains("retried again")
                    || context.getBean(DeadLetters.class).peek("orders", 1).isEmpty()) {
                Thread.sleep(100);
            }
            context.getBean(RabbitListenerEndpointRegistry.class).stop();
            context.getBean(Outbox.class).stop();

            List.of("done", "waiting").forEach(body -> rabbit.send(queue, message(body)));
            context.getBean(TransactionTemplate.class)
                    .executeWithoutResult(transaction -> List.of("first", "zweite Größe", "third")
                            .forEach(body -> rabbit.send(queue + ".events", message(body))));
        }
    }

    private static Message message(String body) {
        return MessageBuilder.withBody(body.getBytes(UTF_8))
                .setContentType("text/plain")
                .setMessageId("id-" + body.split(" ", -1)[0])
                .setHeader("reliable-key", "key")
                .build();
    }
}
