package io.reliableamqp.listen;

import static io.reliableamqp.listen.ModelClock.millis;
import static io.reliableamqp.listen.ModelRun.settings;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.listen.ModelRun.Kind;
import io.reliableamqp.listen.ModelRun.QueueKind;
import java.time.Duration;
import java.util.List;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Ordered listeners whose queue passes between them as they give it up. The run itself judges order and overlap. */
class HandOverModelTest {

    private final ModelRun run = new ModelRun(1, settings(4, 0, 0, true), QueueKind.OURS, true, true);

    @Test
    void orderHoldsWhileInstancesComeAndGo() {
        ModelRun.forSeeds(150, HandOverModelTest::runSchedule);
    }

    private static void runSchedule(long seed) {
        Random random = new Random(new SplittableRandom(seed).nextLong());
        QueueKind queue = random.nextBoolean() ? QueueKind.OURS : QueueKind.EXISTING_WITH_LIMIT;
        ModelRun run = new ModelRun(seed, settings(4, random.nextInt(4) == 0 ? 8 : 0, 0, true), queue, true, true);
        run.handlerNanos = millis(List.of(1, 200, 4000).get(random.nextInt(3)));
        int gapMillis = List.of(30, 1000, 20_000).get(random.nextInt(3));
        int burst = List.of(3, 60).get(random.nextInt(2));
        // After a cut a key may be in two handlers, so only runs without one can tell an overlap.
        boolean cuts = random.nextBoolean();
        IntStream.range(0, 3).forEach(i -> run.launch());
        for (int step = 0; step < 60; step++) {
            for (int left = random.nextInt(burst); left > 0; left--) {
                run.send("k" + random.nextInt(5), random.nextInt(30) == 0 ? Kind.FAILS_ONCE : Kind.HEALTHY);
            }
            if (step == 20) {
                run.send(
                        "k0",
                        List.of(Kind.KILLER, Kind.ALWAYS_FAILS, Kind.HEALTHY).get(random.nextInt(3)));
            }
            run.runFor(Duration.ofMillis(1 + random.nextInt(gapMillis)));
            List<ModelInstance> started = run.instances.stream()
                    .filter(each -> each.machine.isStarted())
                    .toList();
            if (!started.isEmpty()) {
                ModelInstance instance = started.get(random.nextInt(started.size()));
                switch (random.nextInt(cuts ? 6 : 5)) {
                    case 0 -> run.pause(instance, millis(random.nextInt(3000)));
                    case 1 -> run.restart(instance);
                    case 3 -> run.outage(Duration.ofMillis(random.nextInt(8) == 0 ? 30_000 : 0));
                    case 5 -> run.cut(instance);
                    default -> started.forEach(each -> each.machine.giveUpQueue(run.clock.now));
                }
            }
        }
        run.finish();
    }

    private ModelInstance launch() {
        ModelInstance instance = run.launch();
        run.runFor(Duration.ofSeconds(1));
        return instance;
    }

    @Test
    void aBusyQueuePassesOnWithNothingHandledTwice() {
        run.handlerNanos = millis(20);
        run.sendHealthy(12_000, 50);
        ModelInstance first = launch();
        ModelInstance second = launch();
        assertThat(first.machine.activeSince()).isNotNull();
        assertThat(second.machine.activeSince()).isNull();

        first.machine.giveUpQueue(run.clock.now);
        assertThat(first.machine.activeSince()).isNull();
        run.finish();

        assertThat(first.begun).hasSizeBetween(300, 500);
        assertThat(second.begun).hasSize(12_000 - first.begun.size());
        assertThat(first.machine.status(run.clock.now).problem()).isNull();
    }

    @Test
    void otherKeysGoOnUntilTheHandlersThatWereRunningHaveEnded() {
        run.handlerNanos = millis(60_000);
        run.send("slow", Kind.HEALTHY);
        ModelInstance first = launch();
        ModelInstance second = launch();
        run.handlerNanos = millis(1);

        first.machine.giveUpQueue(run.clock.now);
        run.sendHealthy(100, 10);
        run.runFor(Duration.ofSeconds(1));
        assertThat(run.handled).hasSize(100);

        run.finish();
        run.runFor(Duration.ofSeconds(2));
        run.sendHealthy(1, 1);
        run.finish();
        assertThat(second.begun).containsExactly(101);
    }

    @ParameterizedTest
    @EnumSource(names = {"ALWAYS_FAILS", "LOOKS_LIKE_AN_OUTAGE", "NOT_READY"})
    void aKeyThatWaitsDoesNotHoldUpAHandOver(Kind waiting) {
        run.readyAt = Duration.ofDays(1).toNanos();
        ModelInstance first = launch();
        run.send("bad", waiting);
        run.runFor(Duration.ofSeconds(40));
        ModelInstance second = launch();

        first.machine.giveUpQueue(run.clock.now);
        run.runFor(Duration.ofSeconds(1));
        run.sendHealthy(10, 10);
        run.runFor(Duration.ofSeconds(2));

        assertThat(second.begun).hasSize(11);
        assertThat(run.handled).hasSize(10);
    }

    /** Each standby in turn finds its prefetch full of returned messages, and returns them to get a larger one. */
    @Test
    void moreStandbysWithASmallPrefetchThanTheDeliveryLimitAllowsReturnsDropNothing() {
        ModelRun limited = new ModelRun(1, settings(4, 8, 0, true), QueueKind.EXISTING_WITH_LIMIT, true, true);
        limited.handlerNanos = millis(400);
        limited.sendHealthy(500, 50);
        IntStream.range(0, 25).forEach(i -> limited.launch());
        limited.runFor(Duration.ofSeconds(5));

        limited.instances.forEach(each -> {
            if (each.machine.activeSince() != null) {
                each.machine.giveUpQueue(limited.clock.now);
            }
        });
        limited.finish();

        assertThat(limited.handled).hasSize(500);
    }

    @Test
    void aQueueThatPassesAlongManyInstancesAtOnceDropsAndParksNothing() {
        ModelRun limited = new ModelRun(1, settings(4, 0, 0, true), QueueKind.EXISTING_WITH_LIMIT, true, true);
        limited.handlerNanos = millis(400);
        limited.sendHealthy(1500, 50);
        IntStream.range(0, 5).forEach(i -> limited.launch());
        int moves = 0;
        for (int review = 0; review < 200; review++) {
            limited.runFor(Duration.ofMillis(500));
            for (ModelInstance instance : limited.instances) {
                if (instance.machine.activeSince() != null) {
                    instance.machine.giveUpQueue(limited.clock.now);
                    moves++;
                }
            }
        }
        limited.finish();

        assertThat(moves).isGreaterThan(20);
        assertThat(limited.parked).isEmpty();
    }
}
