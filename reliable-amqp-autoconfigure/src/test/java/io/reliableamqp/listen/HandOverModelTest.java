package io.reliableamqp.listen;

import static io.reliableamqp.listen.ModelClock.millis;
import static io.reliableamqp.listen.ModelRun.settings;
import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Channel;
import io.reliableamqp.listen.ModelRun.Kind;
import io.reliableamqp.listen.ModelRun.QueueKind;
import java.time.Duration;
import java.util.List;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Ordered listeners whose queue passes between them by consumer priority. The run itself judges order and overlap. */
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
        boolean upgrading = random.nextInt(4) == 0;
        run.priorities = () -> upgrading && random.nextInt(3) == 0 ? 0 : -1 - random.nextInt(1000);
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
                    case 1, 2 -> run.restart(instance);
                    case 3 -> run.outage(Duration.ofMillis(random.nextInt(8) == 0 ? 30_000 : 0));
                    case 5 -> run.cut(instance);
                    default -> {}
                }
            }
        }
        run.finish();
    }

    private ModelInstance launch(int priority) {
        run.priorities = () -> priority;
        ModelInstance instance = run.launch();
        run.runFor(Duration.ofSeconds(1));
        return instance;
    }

    @Test
    void aBusyQueuePassesToAHigherPriorityWithNothingHandledTwice() {
        run.handlerNanos = millis(20);
        run.sendHealthy(12_000, 50);
        ModelInstance low = launch(-2);
        ModelInstance high = launch(-1);
        run.finish();
        assertThat(low.begun).hasSizeBetween(1000, 1500);
        assertThat(high.begun).hasSize(12_000 - low.begun.size());
        assertThat(low.machine.status(run.clock.now).problem()).isNull();
    }

    @Test
    void aKeyThatWaitsForItsRetryHoldsUpAHandOverOnlyBriefly() {
        launch(-2);
        run.send("bad", Kind.ALWAYS_FAILS);
        run.runFor(Duration.ofSeconds(40));
        launch(-1);
        run.sendHealthy(10, 10);
        run.runFor(Duration.ofSeconds(20));
        assertThat(run.handled).hasSize(10);
        run.finish();
    }

    @Test
    void aWaitThatOnlyANewMessageCouldEndHoldsUpAHandOverOnlyBriefly() {
        launch(-2);
        run.send("bad", Kind.LOOKS_LIKE_AN_OUTAGE);
        run.runFor(Duration.ofSeconds(40));
        launch(-1);
        run.sendHealthy(10, 10);
        run.runFor(Duration.ofSeconds(50));
        assertThat(run.handled).hasSize(10);
    }

    @Test
    void aPinDoesNotStarveItsOwnListenerBehindAPostponedKey() {
        run.handlerNanos = millis(1);
        run.readyAt = Duration.ofDays(1).toNanos();
        IntStream.range(0, 1100).forEach(i -> run.send("later", Kind.NOT_READY));
        ModelInstance only = launch(-1);
        run.runFor(Duration.ofSeconds(30));
        run.cut(only);
        run.runFor(Duration.ofSeconds(5));
        run.sendHealthy(5000, 20);
        run.runFor(Duration.ofSeconds(10));
        assertThat(run.handled.size()).isEqualTo(5000);
    }

    @Test
    void aQueueStaysWithTheInstanceThatHasItsSuspectsAndThenPassesOn() {
        run.handlerNanos = millis(20_000);
        ModelInstance low = launch(-2);
        run.sendHealthy(2, 1);
        run.runFor(Duration.ofSeconds(1));
        cutUntilItsMessagesAreSuspects(low);
        ModelInstance high = launch(-1);
        run.sendHealthy(1, 1);
        run.finish();
        assertThat(high.begun).isEmpty();

        run.runFor(Duration.ofSeconds(15));
        run.sendHealthy(1, 1);
        run.finish();
        assertThat(high.begun).containsExactly(3);
    }

    private void cutUntilItsMessagesAreSuspects(ModelInstance instance) {
        for (int i = 0; i < 4; i++) {
            instance.channel.cut();
            run.runFor(Duration.ofMillis(300));
        }
        run.runFor(Duration.ofSeconds(1));
    }

    @Test
    void anInstanceThatGetsAQueueBackFirstRunsTheSuspectsThatAnotherLeft() {
        ModelInstance low = launch(-2);
        run.sendHealthy(1, 1);
        run.finish();
        ModelBroker.Channel other = run.broker.new Channel(new ModelBroker.Client() {
            @Override
            public void delivered(Receipt receipt, ModelBroker.Stored message) {
                run.broker.suspects.add(new ModelBroker.Stored(message.id, 0, 0, 1));
            }

            @Override
            public void closedByBroker() {}
        });
        other.consume(1, -1, 1);
        run.sendHealthy(1, 1);
        run.runFor(Duration.ofSeconds(1));
        other.ack(1, false);
        other.close();

        run.sendHealthy(1, 1);
        run.finish();
        assertThat(low.begun).containsExactly(0, 1, 2);
    }
}
