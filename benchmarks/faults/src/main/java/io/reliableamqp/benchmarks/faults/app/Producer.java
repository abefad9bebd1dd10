package io.reliableamqp.benchmarks.faults.app;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.locks.LockSupport;
import org.springframework.amqp.AmqpException;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.ApplicationArguments;
import org.springframework.boot.ApplicationRunner;
import org.springframework.context.ApplicationListener;
import org.springframework.context.event.ContextClosedEvent;
import org.springframework.core.env.Environment;

/** Sends from many threads, as a web application does. A send that fails is not accepted, and is not repeated. */
public final class Producer implements ApplicationRunner, ApplicationListener<ContextClosedEvent> {

    public static final int THREADS = 64;

    /** At most 6,400 messages a second, so that a sender that waits for nothing makes the same load. */
    private static final long PACE = MILLISECONDS.toNanos(10);

    private static final long PAUSE_AFTER_FAILURE = MILLISECONDS.toNanos(100);

    private final RabbitTemplate template;
    private final Ledger ledger;
    private final String exchange;
    private final boolean awaitsConfirms;
    private volatile boolean closing;

    Producer(RabbitTemplate template, Ledger ledger, Environment settings) {
        this.template = template;
        this.ledger = ledger;
        this.exchange = settings.getRequiredProperty("name");
        this.awaitsConfirms = settings.containsProperty("spring.rabbitmq.publisher-confirm-type");
    }

    @Override
    public void run(ApplicationArguments arguments) {
        for (int i = 0; i < THREADS; i++) {
            new Thread(this::keepSending, "sender-" + i).start();
        }
    }

    @Override
    public void onApplicationEvent(ContextClosedEvent event) {
        closing = true;
    }

    private void keepSending() {
        while (!closing
                && ledger.get(Total.STOP_SENDING) == 0
                && ledger.get(Total.ISSUED) < Ledger.CAPACITY - THREADS) {
            int id = ledger.increment(Total.ISSUED);
            long began = System.nanoTime();
            boolean accepted = send(id);
            long took = System.nanoTime() - began;
            if (accepted) {
                ledger.accepted(id);
            }
            ledger.sendTook((int) NANOSECONDS.toMillis(took));
            LockSupport.parkNanos(accepted ? PACE - took : PAUSE_AFTER_FAILURE);
        }
    }

    private boolean send(int id) {
        Message message = MessageBuilder.withBody(new byte[ledger.get(Total.BODY_BYTES)])
                .setMessageId(Integer.toString(id))
                .build();
        try {
            if (!awaitsConfirms) {
                template.send(exchange, Application.ROUTING_KEY, message);
                return true;
            }
            CorrelationData answer = new CorrelationData(Integer.toString(id));
            template.send(exchange, Application.ROUTING_KEY, message, answer);
            return answer.getFuture().get(10, SECONDS).ack() && answer.getReturned() == null;
        } catch (AmqpException | ExecutionException | TimeoutException | InterruptedException e) {
            return false;
        }
    }
}
