package io.reliableamqp.benchmarks.faults.app;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.SendOptions;
import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import java.time.Instant;
import java.util.concurrent.locks.LockSupport;
import org.springframework.amqp.AmqpException;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.ApplicationArguments;
import org.springframework.boot.ApplicationRunner;
import org.springframework.core.env.Environment;

/** Schedules messages with delays of up to 12 s, so that at any moment some are at every kind of hop, and handles them. */
public record Scheduler(RabbitTemplate template, Ledger ledger, Environment settings) implements ApplicationRunner {

    public static final int LONGEST_DELAY_MILLIS = 12_000;
    private static final int THREADS = 8;
    private static final long PACE = MILLISECONDS.toNanos(10);

    @Override
    public void run(ApplicationArguments arguments) {
        for (int i = 0; i < THREADS; i++) {
            new Thread(this::keepSending, "sender-" + i).start();
        }
    }

    private void keepSending() {
        while (ledger.get(Total.STOP_SENDING) == 0 && ledger.get(Total.ISSUED) < Ledger.CAPACITY - THREADS) {
            int id = ledger.increment(Total.ISSUED);
            Instant due = Instant.now().plusMillis(id * 7919L % LONGEST_DELAY_MILLIS);
            Message message = MessageBuilder.withBody(new byte[100])
                    .setMessageId(Integer.toString(id))
                    .setHeader("due", due.toEpochMilli())
                    .build();
            try {
                template.convertAndSend(
                        settings.getRequiredProperty("name"), Application.ROUTING_KEY, message, SendOptions.at(due));
                ledger.accepted(id);
                LockSupport.parkNanos(PACE);
            } catch (AmqpException e) {
                LockSupport.parkNanos(10 * PACE);
            }
        }
    }

    /** One that came early counts as failed. */
    @ReliableListener(id = "work", queue = "${name}", exchange = "${name}", routingKeys = Application.ROUTING_KEY)
    public void on(Message message) {
        int id = Integer.parseInt(message.getMessageProperties().getMessageId());
        if (message.getMessageProperties().getHeader("due") instanceof Long due && System.currentTimeMillis() >= due) {
            ledger.handled(id);
        } else {
            ledger.failed(id);
        }
    }
}
