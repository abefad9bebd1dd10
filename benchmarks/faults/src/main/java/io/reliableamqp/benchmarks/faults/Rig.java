package io.reliableamqp.benchmarks.faults;

import io.reliableamqp.benchmarks.faults.app.Application;
import io.reliableamqp.benchmarks.faults.app.Ledger;
import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/** The applications, the ledger and the audit of one run. */
final class Rig implements AutoCloseable {

    private static final Patience STRAGGLERS = new Patience(Duration.ofSeconds(7));

    final Site site;
    final Plan plan;
    final String name = Plan.freshName();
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
        Patience.LONG.until(() -> ledger.get(Total.STARTS) >= starts || !application.isAlive());
        if (ledger.get(Total.STARTS) < starts) {
            throw new IllegalStateException("An application did not start:\n" + application.log());
        }
    }

    void collectParked() throws Exception {
        audit.foundParked(operator.drain(name + ".dlq"));
    }

    /** Waits until every accepted message is accounted for, or nothing moves any more. */
    void settle() throws Exception {
        plan.patience().until(() -> afterLooking().lost() == 0, () -> ledger.get(Total.HANDLED));
        STRAGGLERS.until(() -> afterLooking().deleted() == 0, () -> ledger.get(Total.HANDLED));
    }

    Audit.Counts afterLooking() throws Exception {
        Thread.sleep(400);
        collectParked();
        return audit.counts();
    }

    /** Call once the applications have ended, so that they hold no message. */
    Audit.Counts finalCounts() throws Exception {
        collectParked();
        audit.foundLeft(operator.drain(name));
        audit.foundLeft(operator.drain(name + ".suspect"));
        return audit.counts();
    }

    @Override
    public void close() throws IOException {
        applications.forEach(Jvm::close);
        Files.delete(ledgerFile);
    }
}
