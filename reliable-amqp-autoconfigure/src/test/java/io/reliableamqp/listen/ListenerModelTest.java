package io.reliableamqp.listen;

import static io.reliableamqp.listen.ModelClock.millis;
import static io.reliableamqp.listen.ModelRun.settings;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.listen.ModelRun.Kind;
import io.reliableamqp.listen.ModelRun.QueueKind;
import java.time.Duration;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The state machine against a model of the broker. */
class ListenerModelTest {

    @Test
    void underAnyFaultsNothingIsLostOutOfOrderStalledOrWronglyParked() {
        ModelRun.forSeeds(120, ListenerModelTest::runSchedule);
    }

    @Test
    void aKeyThatIsTriedOutOfTurnOvertakesNoTrialThatIsOnRecord() {
        runSchedule(6875);
    }

    private static void runSchedule(long seed) {
        Random random = new Random(new SplittableRandom(seed).nextLong());
        boolean ordered = random.nextBoolean();
        int concurrency = oneOf(random, 1, 1, 4, 32);
        int batchSize = !ordered && random.nextInt(4) == 0 ? 10 : 0;
        Supplier<ListenerSettings> deployment = () -> settings(
                concurrency, concurrency * Math.max(1, batchSize) * oneOf(random, 0, 0, 0, 1, 10), batchSize, ordered);
        ModelRun run = new ModelRun(
                seed,
                deployment.get(),
                oneOf(random, QueueKind.values()),
                ordered || random.nextInt(4) == 0,
                random.nextInt(4) > 0);
        run.acknowledges = !ordered && batchSize == 0 && random.nextInt(3) == 0;
        run.handlerNanos = oneOf(random, 50_000L, millis(5), millis(200), millis(2000));
        run.confirmLagNanos = seed % 3 == 0 ? millis(20) : 0;
        int keys = oneOf(random, 1, 10, 200);
        int messages = oneOf(random, 30, 300, 1500);
        boolean hasKiller = random.nextInt(3) == 0;
        for (int i = 0; i < messages; i++) {
            int draw = random.nextInt(messages);
            Kind kind = hasKiller && i == messages / 3
                    ? Kind.KILLER
                    : draw < 5
                            ? Kind.FAILS_ONCE
                            : draw < 6
                                    ? Kind.ALWAYS_FAILS
                                    : draw < 8 && run.acknowledges ? Kind.ALWAYS_REQUEUED : Kind.HEALTHY;
            run.send("k" + random.nextInt(keys), kind);
        }
        IntStream.range(0, oneOf(random, 1, 2)).forEach(i -> run.launch());

        int gapMillis = oneOf(random, 30, 1000, 20_000);
        for (int faults = oneOf(random, 0, 5, 40); faults > 0; faults--) {
            run.runFor(Duration.ofMillis(1 + random.nextInt(gapMillis)));
            while (run.instances.stream().noneMatch(each -> each.machine.isStarted())) {
                run.runFor(Duration.ofMillis(3));
            }
            ModelInstance instance = oneOf(
                    random,
                    run.instances.stream()
                            .filter(each -> each.machine.isStarted())
                            .toArray(ModelInstance[]::new));
            switch (random.nextInt(13)) {
                case 0, 1, 2 -> run.cut(instance);
                case 3, 4, 5 -> run.pause(instance, millis(random.nextInt(3000)));
                case 6, 7, 8 -> run.restart(instance);
                case 9 -> run.settings = deployment.get();
                case 12 -> {
                    run.retryAfter = oneOf(random, null, null, Duration.ofSeconds(3));
                    run.outage(Duration.ofMillis(random.nextInt(60_000)));
                }
                case 10 -> run.sendHealthy(random.nextInt(100), keys);
                default -> run.alarm(millis(random.nextInt(5000)));
            }
        }
        run.finish();
        assertThat(run.crashes).as("crashes").isLessThanOrEqualTo(hasKiller ? 50 : 0);
    }

    @SafeVarargs
    @SuppressWarnings("varargs")
    private static <T> T oneOf(Random random, T... choices) {
        return choices[random.nextInt(choices.length)];
    }

    private static ModelRun ordered(int concurrency, QueueKind queue) {
        return new ModelRun(1, settings(concurrency, 0, 0, true), queue, true, true);
    }

    private static void restartOnce(ModelRun run, Duration after) {
        while (run.instances.isEmpty() || !run.instances.get(0).machine.isStarted()) {
            run.runFor(Duration.ofMillis(1));
        }
        run.runFor(after);
        run.restart(run.instances.get(0));
    }

    @Test
    void orderHoldsThroughRestartsAFasterHandlerAndALoweredPrefetch() {
        ModelRun run = ordered(1, QueueKind.OURS);
        run.sendHealthy(1500, 10);
        run.launch();
        restartOnce(run, Duration.ofSeconds(5));
        run.handlerNanos /= 3;
        run.settings = settings(1, 40, 0, true);
        for (int i = 0; i < 4; i++) {
            restartOnce(run, Duration.ofSeconds(3));
        }
        run.finish();
    }

    @ParameterizedTest
    @ValueSource(ints = {0, 50})
    void failingStartsCostNoMessageOfAQueueWithADeliveryLimit(int prefetch) {
        ModelRun run = new ModelRun(1, settings(1, prefetch, 0, true), QueueKind.EXISTING_WITH_LIMIT, true, true);
        run.sendHealthy(1500, 10);
        run.launch();
        for (int i = 0; i < 50; i++) {
            restartOnce(run, Duration.ofMillis(6));
        }
        run.finish();
    }

    @ParameterizedTest
    @EnumSource
    void restartsDoNotSlowAnOrderedListener(QueueKind queue) {
        ModelRun run = ordered(32, queue);
        run.handlerNanos = millis(200);
        run.sendHealthy(6000, 500);
        run.launch();
        for (int i = 0; i < 5; i++) {
            restartOnce(run, Duration.ofMillis(500));
        }
        run.runFor(Duration.ofSeconds(6));
        int before = run.handled.size();
        run.runFor(Duration.ofSeconds(3));
        assertThat(run.handled.size() - before).isGreaterThan((int) (0.8 * 3 * 160));
        run.finish();
    }

    @ParameterizedTest
    @EnumSource
    void aFailingKeyHoldsUpNoOtherAfterRestarts(QueueKind queue) {
        ModelRun run = ordered(1, queue);
        run.handlerNanos = millis(1);
        run.send("bad", Kind.ALWAYS_FAILS);
        run.launch();
        for (int i = 0; i < 8; i++) {
            restartOnce(run, Duration.ofSeconds(2));
        }
        run.sendHealthy(200, 20);
        run.runFor(Duration.ofSeconds(5));
        assertThat(run.handled).hasSize(200);
        assertThat(run.parked).isEmpty();
        run.finish();
    }

    @ParameterizedTest
    @CsvSource({"0, 1100", "0, 5000", "1, 100"})
    void aKeyThatFillsThePrefetchHoldsUpOthersForOneRunOfTheDelays(int prefetch, int failing) {
        ModelRun run = behindFailingKeys(prefetch, failing, 1);
        run.runFor(Duration.ofMinutes(1));
        assertThat(run.instances.get(0).machine.status(run.clock.now).state()).isEqualTo(ListenerStatus.State.WAITING);
        assertThat(run.finish()).isLessThan(Duration.ofMinutes(6));
        assertThat(run.parked).hasSize(failing);
    }

    @ParameterizedTest
    @CsvSource({"1100, 3, 1", "1700, 40, 1", "3600, 3, 3"})
    void severalFailingKeysHoldUpOthersForOneRunOfTheDelaysForEachPrefetchOfThem(int failing, int keys, int runs) {
        ModelRun run = behindFailingKeys(0, failing, keys);
        run.runFor(Duration.ofSeconds(331L * runs + 60));
        assertThat(run.handled).hasSize(200);
        // A success shows that this is no outage, so the rest need not wait out their delays either.
        run.sendHealthy(1, 1);
        assertThat(run.finish()).isLessThan(Duration.ofMinutes(7));
        assertThat(run.parked).hasSize(failing);
    }

    private static ModelRun behindFailingKeys(int prefetch, int failing, int keys) {
        ModelRun run = new ModelRun(1, settings(1, prefetch, 0, true), QueueKind.OURS, true, true);
        run.handlerNanos = millis(1);
        IntStream.range(0, failing).forEach(i -> run.send("bad" + i % keys, Kind.ALWAYS_FAILS));
        run.sendHealthy(200, 20);
        run.launch();
        return run;
    }

    @ParameterizedTest
    @EnumSource
    void hoursOfSlowWorkReachNoConsumerTimeoutOrDeliveryLimit(QueueKind queue) {
        ModelRun run = ordered(1, queue);
        run.handlerNanos = SECONDS.toNanos(25);
        run.sendHealthy(1200, 10);
        run.launch();
        assertThat(run.finish()).isLessThan(Duration.ofMinutes(510));
    }

    @ParameterizedTest
    @CsvSource({"1, false", "2, false", "1, true", "2, true"})
    void aSlowHandlerUnderCutsEverySecondGetsItsWorkDone(int instances, boolean ordered) {
        ModelRun run = new ModelRun(1, settings(8, 0, 0, ordered), QueueKind.EXISTING_WITH_LIMIT, ordered, true);
        run.handlerNanos = SECONDS.toNanos(5);
        run.sendHealthy(100, 20);
        IntStream.range(0, instances).forEach(i -> run.launch());
        for (int second = 0; second < 300; second++) {
            run.runFor(Duration.ofSeconds(1));
            run.instances.forEach(run::cut);
        }
        assertThat(run.handled).hasSize(100);
        run.finish();
    }

    @ParameterizedTest
    @CsvSource({
        "OURS, 1, false",
        "OURS, 32, true",
        "CLASSIC, 1, true",
        "CLASSIC, 32, false",
        "EXISTING_WITH_LIMIT, 4, true"
    })
    void aKillerAloneIsParkedWithinEightCrashes(QueueKind queue, int concurrency, boolean ordered) {
        ModelRun run = new ModelRun(1, settings(concurrency, 0, 0, ordered), queue, ordered, true);
        run.handlerNanos = 50_000;
        run.sendHealthy(900, 7);
        run.send("k0", Kind.KILLER);
        run.sendHealthy(100, 7);
        run.launch();
        run.finish();
        assertThat(run.parked).containsExactly(900);
        assertThat(run.crashes).isLessThanOrEqualTo(8);
    }

    @Test
    void aKillerIsNotDoubledWhenItsCopyArrivesBeforeItsConfirm() {
        ModelRun.forSeeds(40, seed -> {
            ModelRun run = new ModelRun(seed, settings(4, 0, 0, false), QueueKind.OURS, false, true);
            run.handlerNanos = 50_000;
            run.confirmLagNanos = millis(20);
            run.sendHealthy(5, 7);
            run.send("k0", Kind.KILLER);
            run.sendHealthy(100, 7);
            run.launch();
            run.launch();
            run.finish();
            assertThat(run.parked).containsExactly(5);
            assertThat(run.crashes).isEqualTo(6);
        });
    }

    @ParameterizedTest
    @CsvSource({"700, 20", "20000, 2020"})
    void whileEveryKeyFailsARunOfTheDelaysParksAtMostOneCrowdedPrefetch(int backlog, int most) {
        ModelRun run = ordered(4, QueueKind.OURS);
        run.sendHealthy(20, 10);
        IntStream.range(0, backlog).forEach(i -> run.send("k" + i % 10, Kind.ALWAYS_FAILS));
        run.launch();
        run.runFor(Duration.ofMinutes(12));
        assertThat(run.parked).hasSizeBetween(20, most);
    }

    @ParameterizedTest
    @EnumSource(names = {"OURS", "EXISTING_WITH_LIMIT"})
    void handlersGoOnWhileAFullPrefetchOfOneKeyIsMoved(QueueKind queue) {
        ModelRun run = ordered(1, queue);
        run.sendHealthy(1500, 1);
        ModelInstance instance = run.launch();
        for (int pause = 0; pause < 4; pause++) {
            run.runFor(Duration.ofSeconds(2));
            run.pause(instance, millis(300));
        }
        run.runFor(Duration.ofMillis(500));
        int before = run.handled.size();
        run.runFor(Duration.ofSeconds(2));
        assertThat(run.handled.size() - before).isGreaterThan(15);
        run.finish();
    }

    @Test
    void cutsThatComeFasterThanAPrefetchCanBeMovedCostNoMessage() {
        ModelRun run = ordered(1, QueueKind.EXISTING_WITH_LIMIT);
        run.sendHealthy(1500, 1);
        ModelInstance instance = run.launch();
        for (int cut = 0; cut < 600; cut++) {
            run.runFor(Duration.ofMillis(300));
            run.cut(instance);
        }
        run.finish();
    }

    @ParameterizedTest
    @ValueSource(ints = {0, 320})
    void cutsDoNotPileUpTheWorkThatAMethodHasHandedOn(int prefetch) {
        ModelRun run = new ModelRun(1, settings(1, prefetch, 0, false), QueueKind.OURS, false, true);
        run.acknowledges = true;
        run.handlerNanos = millis(2000);
        run.sendHealthy(400, 1);
        ModelInstance instance = run.launch();
        for (int cut = 0; cut < 300; cut++) {
            run.runFor(Duration.ofSeconds(1));
            run.cut(instance);
            assertThat(instance.unsettled).isLessThanOrEqualTo(prefetch + 24);
        }
        run.finish();
    }

    @Test
    void aMessageThatWaitsForItsRetryIsNotBlamedForCrashes() {
        ModelRun run = ordered(1, QueueKind.CLASSIC);
        run.send("bad", Kind.ALWAYS_FAILS);
        run.launch();
        for (int i = 0; i < 8; i++) {
            run.runFor(Duration.ofSeconds(10));
            run.crash(run.instances.get(0));
        }
        assertThat(run.parked).isEmpty();
        run.finish();
    }

    @Test
    void aPauseThatIsEnteredAThousandTimesLosesAndParksNothing() {
        ModelRun run = ordered(4, QueueKind.EXISTING_WITH_LIMIT);
        run.sendHealthy(1500, 10);
        ModelInstance instance = run.launch();
        for (int i = 0; i < 1000; i++) {
            run.pause(instance, millis(200));
            run.runFor(Duration.ofMillis(400));
        }
        run.finish();
    }
}
