package io.reliableamqp.benchmarks.faults;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.benchmarks.faults.app.Application;
import io.reliableamqp.benchmarks.faults.app.Ledger;
import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/** The applications, the ledger and the audit of one run. */
final class Rig implements AutoCloseable {

    private static final WaitLimit LATE_ARRIVALS = new WaitLimit(Duration.ofSeconds(7));

    /** The broker holds a retry whose work queue was unavailable for up to two periods of 3 minutes. */
    private static final WaitLimit HELD_RETRIES = new WaitLimit(Duration.ofSeconds(400));

    final Site site;
    final Plan plan;
    final String name = Plan.freshName();
    /** The work queues. */
    List<String> queues = List.of(name);

    final Random random;
    final Ledger ledger;
    final Audit audit;
    final Operator operator;

    private final Path ledgerFile;
    private final List<Jvm> applications = new ArrayList<>();

    Rig(Site site, Plan plan) throws IOException {
        this.site = site;
        this.plan = plan;
        this.random = new Random(plan.seed());
        this.ledgerFile = Files.createTempFile(Files.createDirectories(plan.folder()), "ledger", "");
        this.ledger = new Ledger(ledgerFile);
        this.audit = new Audit(ledger);
        this.operator = new Operator(site.node());
        ledger.set(Total.SEED, random.nextInt(1000));
    }

    /** Starts an application around this part, and does not wait for it. */
    Jvm launch(String role, Class<?> part, List<String> moreSettings) throws IOException {
        List<String> settings = new ArrayList<>(
                List.of("name=" + name, "ledger=" + ledgerFile, "spring.main.sources=" + part.getName()));
        List.of(site.settings(), plan.library().settings(), moreSettings).forEach(settings::addAll);
        Path log = plan.folder().resolve(role + ".log");
        Files.deleteIfExists(log);
        Jvm application = new Jvm(Application.class, settings, log);
        applications.add(application);
        return application;
    }

    /** Waits until there have been this many starts in all, of which this application's is the last. */
    void awaitStart(Jvm application, int starts) throws Exception {
        WaitLimit.LONG.until(() -> ledger.get(Total.STARTS) >= starts || !application.isAlive());
        if (ledger.get(Total.STARTS) < starts) {
            throw new IllegalStateException("An application did not start:\n" + application.log());
        }
    }

    /** Sends to the work queue from outside, each message with its id modulo the number of keys as header {@code key}. */
    void sendWithKeys(int messages, int keys) throws Exception {
        sendWithKeys(messages, keys, "", key -> name);
    }

    void sendWithKeys(int messages, int keys, String exchange, IntFunction<String> routingKey) throws Exception {
        int first = ledger.get(Total.ISSUED) + 1;
        operator.call(channel -> {
            channel.confirmSelect();
            for (int i = 0; i < messages; i++) {
                int id = ledger.increment(Total.ISSUED);
                BasicProperties properties = new BasicProperties.Builder()
                        .messageId(Integer.toString(id))
                        .deliveryMode(2)
                        .headers(Map.of("key", id % keys))
                        .build();
                channel.basicPublish(exchange, routingKey.apply(id % keys), properties, new byte[Load.BODY_BYTES]);
            }
            channel.waitForConfirmsOrDie(WaitLimit.LONG.limit().toMillis());
            return true;
        });
        IntStream.range(first, first + messages).forEach(ledger::accepted);
    }

    void collectParked() throws Exception {
        for (String queue : queues) {
            audit.foundParked(operator.drain(queue + ".dlq"));
        }
    }

    /** Waits until every accepted message is accounted for, or nothing moves any more. */
    void settle() throws Exception {
        plan.waitLimit().until(() -> freshCounts().lost() == 0, () -> ledger.get(Total.HANDLED));
        LATE_ARRIVALS.until(() -> freshCounts().deleted() == 0, () -> ledger.get(Total.HANDLED));
    }

    /** Returns how long it waited. */
    Duration awaitHeldRetries() throws Exception {
        long began = System.nanoTime();
        HELD_RETRIES.until(() -> freshCounts().lost() == 0);
        return Duration.ofNanos(System.nanoTime() - began);
    }

    Audit.Counts freshCounts() throws Exception {
        Thread.sleep(400);
        collectParked();
        return audit.counts();
    }

    /** Call once the applications have ended, so that they hold no message. */
    Audit.Counts finalCounts() throws Exception {
        collectParked();
        for (String queue : queues) {
            audit.foundLeft(operator.drain(queue));
            audit.foundLeft(operator.drain(queue + ".suspect"));
        }
        return audit.counts();
    }

    @Override
    public void close() throws IOException {
        applications.forEach(Jvm::close);
        Files.delete(ledgerFile);
    }
}
