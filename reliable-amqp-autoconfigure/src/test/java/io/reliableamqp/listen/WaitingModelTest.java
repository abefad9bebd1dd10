package io.reliableamqp.listen;

import static io.reliableamqp.listen.ModelClock.millis;
import static io.reliableamqp.listen.ModelRun.settings;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.handler.RateLimit;
import io.reliableamqp.listen.ModelRun.Kind;
import io.reliableamqp.listen.ModelRun.QueueKind;
import java.time.Duration;
import java.util.List;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Pauses and rate limits against the model broker, at default delays. */
class WaitingModelTest {

    private static ModelRun run(int concurrency, int batchSize, boolean ordered, RateLimit limit) {
        ModelRun run = new ModelRun(
                1, settings(concurrency, 0, batchSize, ordered, limit), QueueKind.EXISTING_WITH_LIMIT, ordered, true);
        run.handlerNanos = millis(1);
        return run;
    }

    private static ListenerStatus status(ModelRun run) {
        return run.instances.get(0).machine.status(run.clock.now);
    }

    @ParameterizedTest
    @CsvSource({
        "1, 1, 0, false, 1", "1, 8, 0, true, 1", "100000, 1, 0, false, 1", "100000, 32, 0, false, 1",
        "5000, 4, 50, false, 1", "30000, 8, 0, true, 1", "30000, 1, 0, true, 8", "3000, 4, 0, false, 8"
    })
    void hoursWithoutTheDependencyParkNothing(
            int messages, int concurrency, int batchSize, boolean ordered, int hours) {
        ModelRun run = run(concurrency, batchSize, ordered, null);
        run.sendHealthy(2000, 50);
        run.launch();
        run.finish();
        run.outage(Duration.ofHours(hours));
        run.sendHealthy(messages, 50);
        run.runFor(Duration.ofMinutes(1));
        int calls = run.calls.size();

        run.runFor(Duration.ofHours(hours).minusMinutes(1));
        assertThat(run.calls.size() - calls).isBetween(3 * 59 * hours, 5 * 60 * hours);
        assertThat(status(run).state()).isEqualTo(ListenerStatus.State.WAITING);
        assertThat(status(run).waiting().untilNextTry()).isLessThan(Duration.ofSeconds(15));
        assertThat(status(run).held())
                .isLessThanOrEqualTo(ordered ? LookAhead.MOST + PrefetchRule.AMPLE : 3 * run.settings.slots());

        run.runFor(Duration.ofSeconds(16));
        assertThat(run.handled).hasSizeGreaterThan(2000);
        assertThat(status(run).state()).isEqualTo(ListenerStatus.State.UP);
        run.finish();
        assertThat(run.parked).isEmpty();
        assertThat(run.logLines).isEqualTo(2);
    }

    @ParameterizedTest
    @CsvSource({
        "1, false, 1, 1",
        "1, false, 1, 1000",
        "8, false, 1, 3000",
        "1, true, 1, 100",
        "4, false, 5, 100",
        "4, true, 5, 100"
    })
    void poisonThatFailsTheSameWayIsParkedWhileOthersGoOn(
            int concurrency, boolean ordered, int poison, int handlerMillis) {
        ModelRun run = run(concurrency, 0, ordered, null);
        run.handlerNanos = millis(handlerMillis);
        IntStream.range(0, poison).forEach(i -> run.send("bad" + i, Kind.LOOKS_LIKE_AN_OUTAGE));
        run.launch();
        for (int sent = 1; sent <= 200; sent++) {
            run.sendHealthy(1, 1);
            run.runFor(Duration.ofSeconds(5));
            assertThat(run.handled.size()).isGreaterThanOrEqualTo(sent - 3);
        }
        assertThat(run.parked).hasSize(poison);
        assertThat(status(run).state()).isEqualTo(ListenerStatus.State.UP);
        run.finish();
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void poisonThatHasPausedAnIdleListenerHoldsUpANewMessageForOneGap(boolean ordered) {
        ModelRun run = run(1, 0, ordered, null);
        run.send("bad", Kind.LOOKS_LIKE_AN_OUTAGE);
        run.launch();
        run.runFor(Duration.ofMinutes(10));
        run.sendHealthy(100, 5);
        run.runFor(Duration.ofSeconds(30));
        assertThat(run.handled).hasSize(100);
    }

    @ParameterizedTest
    @CsvSource({"false, false", "false, true", "true, false", "true, true"})
    void aThousandPausesParkAndLoseNothing(boolean ordered, boolean asked) {
        ModelRun run = run(4, 0, ordered, null);
        run.handlerNanos = millis(100);
        run.retryAfter = asked ? Duration.ofSeconds(3) : null;
        run.sendHealthy(30_000, 20);
        run.launch();
        for (int pause = 0; pause < 1000; pause++) {
            run.outage(Duration.ofSeconds(3));
            run.runFor(Duration.ofSeconds(2));
            assertThat(status(run).state()).as("pause %d", pause).isEqualTo(ListenerStatus.State.WAITING);
            for (int handled = run.handled.size(); run.handled.size() < handled + 10; ) {
                run.runFor(Duration.ofMillis(50));
            }
        }
        run.finish();
        assertThat(run.parked).isEmpty();
    }

    @ParameterizedTest
    @CsvSource({
        "1100, 1, 1, 45",
        "9000, 1, 8, 240",
        "2500, 5, 4, 150",
        "700, 700, 1, 5",
        "3500, 3500, 4, 45",
        "9000, 9000, 1, 45"
    })
    void failingKeysThatFillThePrefetchDoNotHideHealthyOnes(int failing, int keys, int concurrency, int seconds) {
        ModelRun run = run(concurrency, 0, true, null);
        IntStream.range(0, failing).forEach(i -> run.send("bad" + i % keys, Kind.LOOKS_LIKE_AN_OUTAGE));
        run.sendHealthy(200, 20);
        run.launch();

        run.runFor(Duration.ofSeconds(seconds));

        assertThat(run.handled).hasSize(200);
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void aPostponedKeyThatFillsThePrefetchHoldsUpNoOtherAndKeepsItsOrder(boolean restart) {
        ModelRun run = run(4, 0, true, null);
        run.readyAt = Duration.ofMinutes(90).toNanos();
        run.send("slow", Kind.NOT_READY);
        IntStream.range(0, 2500).forEach(i -> run.send("slow", Kind.HEALTHY));
        run.sendHealthy(200, 20);
        ModelInstance instance = run.launch();
        run.runFor(Duration.ofSeconds(16));
        if (restart) {
            run.restart(instance);
        }

        run.runFor(Duration.ofSeconds(45));

        assertThat(run.handled).hasSize(200);
        assertThat(run.calls).hasSize(restart ? 202 : 201);
        run.finish();
        assertThat(run.parked).isEmpty();
    }

    @ParameterizedTest
    @ValueSource(ints = {900, 2500})
    void keysThatArePostponedAgainAndAgainDoNotTakeEveryTurn(int postponed) {
        ModelRun run = run(1, 0, true, null);
        run.handlerNanos = millis(10);
        run.readyAt = Duration.ofDays(1).toNanos();
        run.longestPostponement = Duration.ofSeconds(5);
        IntStream.range(0, postponed).forEach(i -> run.send("later" + i, Kind.NOT_READY));
        run.sendHealthy(50, 5);
        run.launch();

        run.runFor(Duration.ofSeconds(60));

        assertThat(run.handled).hasSize(50);
    }

    @Test
    void aWaitThatTheHandlerAsksForAgainAndAgainMovesNothing() {
        ModelRun run = run(1, 0, true, null);
        run.handlerNanos = millis(200);
        run.retryAfter = Duration.ofSeconds(3);
        run.outage(Duration.ofMinutes(2));
        run.sendHealthy(3000, 50);
        run.launch();

        run.runFor(Duration.ofMinutes(1));

        assertThat(status(run).held()).isEqualTo(PrefetchRule.AMPLE);
    }

    @Test
    void postponedKeysPastTheLimitAreReportedAndNoMoreIsTaken() {
        ModelRun run = run(4, 0, true, null);
        run.readyAt = Duration.ofMinutes(5).toNanos();
        IntStream.range(0, 50).forEach(i -> run.send("k" + i, Kind.NOT_READY));
        run.sendHealthy(15_000, 50);
        run.send("hidden", Kind.HEALTHY);
        ModelInstance instance = run.launch();

        for (int channel = 0; channel < 10; channel++) {
            run.runFor(Duration.ofSeconds(25));
            assertThat(status(run).problem()).contains("10,000 messages");
            assertThat(status(run).held()).isLessThanOrEqualTo(LookAhead.MOST + PrefetchRule.AMPLE);
            run.cut(instance);
        }

        assertThat(run.finish()).isLessThan(Duration.ofMinutes(3));
        assertThat(status(run).state()).isEqualTo(ListenerStatus.State.UP);
    }

    @ParameterizedTest
    @CsvSource({"1, DOWN", "2, DOWN", "3, WAITING"})
    void tooFewFailingKeysToShowAnOutageAreReportedWhenTheyHideWhatIsBehindThem(int keys, ListenerStatus.State state) {
        ModelRun run = run(4, 0, true, null);
        run.outage(Duration.ofMinutes(5));
        run.sendHealthy(12_000, keys);
        run.send("hidden", Kind.HEALTHY);
        run.launch();

        run.runFor(Duration.ofMinutes(4));
        assertThat(status(run).state()).isEqualTo(state);

        run.finish();
        assertThat(run.parked).isEmpty();
        assertThat(status(run).state()).isEqualTo(ListenerStatus.State.UP);
    }

    @Test
    void aLongOutagePastTheLimitKeepsOrderAndTakesLittleMore() {
        ModelRun.forSeeds(2, WaitingModelTest::runLongOutage);
    }

    private static void runLongOutage(long seed) {
        Random random = new Random(new SplittableRandom(seed).nextLong());
        QueueKind queue = List.of(QueueKind.values()).get(random.nextInt(3));
        ModelRun run = new ModelRun(seed, settings(4, 0, 0, true), queue, true, true);
        run.handlerNanos = millis(1);
        int eachStep = List.of(0, 20, 200).get(random.nextInt(3));
        int keys = random.nextBoolean() ? 50 : 5000;
        run.outage(Duration.ofDays(1));
        run.sendHealthy(eachStep == 0 ? 20_000 : 10_000, keys);
        IntStream.range(0, 1 + random.nextInt(2)).forEach(i -> run.launch());
        int restarts = random.nextInt(3);

        for (int step = 0; step < 50; step++) {
            run.sendHealthy(eachStep, keys);
            run.runFor(Duration.ofMinutes(3).plusMillis(random.nextInt(1000)));
            ModelInstance instance = run.instances.get(random.nextInt(run.instances.size()));
            switch (step % 10 == 9 && step / 10 < restarts ? 3 : random.nextInt(3)) {
                case 0 -> run.cut(instance);
                case 1 -> run.pause(instance, millis(random.nextInt(3000)));
                case 3 -> run.restart(instance);
                default -> instance.machine.giveUpQueue(run.clock.now);
            }
        }
        run.runFor(Duration.ofMinutes(1));

        // A new process learns of the limit only after it has taken a prefetch.
        int most = LookAhead.MOST + (3 + restarts) * PrefetchRule.AMPLE;
        assertThat(run.instances)
                .allSatisfy(each ->
                        assertThat(each.machine.status(run.clock.now).held()).isLessThanOrEqualTo(most));
        run.dependencyDownUntil = run.clock.now;
        run.runFor(Duration.ofSeconds(30));
        assertThat(run.handled).isNotEmpty();
        assertThat(run.finish()).isLessThan(Duration.ofMinutes(2));
        assertThat(run.parked).isEmpty();
    }

    @Test
    void noPeriodHasMoreStartsThanTheLimitAndFewAreLeftUnused() {
        for (int seed = 0; seed < 40; seed++) {
            Random random = new Random(seed);
            RateLimit limit = new RateLimit(1 + random.nextInt(300), Duration.ofSeconds(seed % 2 == 0 ? 1 : 60));
            ModelRun run = run(32, 0, random.nextBoolean(), limit);
            run.handlerNanos = random.nextLong(1, 10 * limit.period().toNanos() / limit.starts());
            run.sendHealthy(10 * limit.starts(), 300);
            run.launch();

            assertThat(run.finish())
                    .as("seed %d", seed)
                    .isLessThan(limit.period().multipliedBy(12).plusNanos(4 * run.handlerNanos));
            for (int call = limit.starts(); call < run.calls.size(); call++) {
                assertThat(run.calls.get(call) - run.calls.get(call - limit.starts()))
                        .as("seed %d", seed)
                        .isGreaterThanOrEqualTo(limit.period().toNanos());
            }
        }
    }

    @Test
    void aRateLimitedListenerLeavesWorkToAnotherInstance() {
        ModelRun run = run(32, 0, false, new RateLimit(1, Duration.ofMinutes(1)));
        run.sendHealthy(20, 20);
        run.launch();
        run.runFor(Duration.ofSeconds(30));
        run.launch();
        assertThat(run.finish()).isLessThan(Duration.ofMinutes(11));
    }
}
