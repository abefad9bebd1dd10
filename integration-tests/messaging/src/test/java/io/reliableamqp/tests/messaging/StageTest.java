package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.steadily;
import static io.reliableamqp.tests.support.Conditions.work;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.Acknowledgment;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.ChildJvm;
import io.reliableamqp.tests.support.Wire;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.Executor;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Assumptions;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class StageTest extends OnSharedBroker {

    static class Stages {
        final List<String> runs = seen();
        final List<CompletableFuture<Void>> open = seen();

        @ReliableListener(queue = "${q}", concurrency = 200)
        CompletionStage<Void> on(String how) {
            runs.add(how);
            CompletableFuture<Void> stage = new CompletableFuture<>();
            Executor later = CompletableFuture.delayedExecutor(20, MILLISECONDS);
            switch (how) {
                case "succeeds" -> later.execute(() -> stage.complete(null));
                case "throws" -> throw new IllegalArgumentException();
                case "fails" -> later.execute(() -> stage.completeExceptionally(new IOException()));
                case "cancelled" -> later.execute(() -> stage.cancel(true));
                case "null" -> {
                    return null;
                }
                default -> open.add(stage);
            }
            return stage;
        }
    }

    final Stages stages = new Stages();

    @Test
    void everyWayThatAStageCanEndSettlesItsMessageOnce() {
        App app = closing(app("reliable-amqp.listener.ack-timeout=2s", "reliable-amqp.listener.max-attempts=1")
                .start(stages));
        List<String> ways = List.of("succeeds", "throws", "fails", "cancelled", "null", "never");

        wire.sendAll(queue, ways);

        assertThat(wire.take(dlq, 5))
                .extracting(each -> Wire.text(each) + " " + Wire.header(each, "reliable-exception"))
                .containsExactlyInAnyOrder(
                        "throws java.lang.IllegalArgumentException",
                        "fails java.io.IOException",
                        "cancelled java.util.concurrent.CancellationException",
                        "null java.lang.IllegalStateException",
                        "never java.util.concurrent.TimeoutException");
        stages.open.get(0).completeExceptionally(new IOException("too late"));
        assertAllSettled(app);
        assertThat(stages.runs).containsExactlyInAnyOrderElementsOf(ways);
        assertThat(wire.depth(dlq)).isZero();
    }

    @Test
    void concurrencyBoundsTheUnfinishedStagesAndNoThreadWaitsOnOne() {
        App app = closing(app("reliable-amqp.listener.prefetch=300").start(stages));

        wire.sendAll(queue, Wire.ids(300));

        steadily(Duration.ofMillis(300), () -> assertThat(stages.open).hasSize(200));
        assertThat(Thread.getAllStackTraces().values().stream()
                        .filter(stack -> Arrays.toString(stack).contains("io.reliableamqp.listen.AttemptRunner.work"))
                        .count())
                .isLessThan(100);
        eventually(() -> {
            copy(stages.open).forEach(stage -> stage.complete(null));
            assertThat(copy(stages.open)).hasSize(300).allMatch(CompletableFuture::isDone);
        });
        assertAllSettled(app);
    }

    @Test
    void aStopWaitsForAStage() {
        App app = start(stages);
        wire.sendAll(queue, List.of("open"));
        eventually(() -> assertThat(stages.open).hasSize(1));

        CompletableFuture.delayedExecutor(300, MILLISECONDS)
                .execute(() -> stages.open.get(0).complete(null));

        assertAllSettled(app);
    }

    static class NeverCompleting {
        final List<String> runs = seen();

        @ReliableListener(queue = "${q}")
        CompletionStage<Void> acknowledged(String id, Acknowledgment acknowledgment) {
            runs.add(id);
            acknowledgment.ack();
            return new CompletableFuture<>();
        }

        @ReliableListener(queue = "${q}.ordered", orderBy = "'one key'", maxAttempts = 1)
        CompletionStage<Void> late(String id) {
            assertThatThrownBy(() -> work(60_000)).hasCauseInstanceOf(InterruptedException.class);
            return new CompletableFuture<>();
        }
    }

    @Test
    void aStageThatNeverCompletesGivesUpItsTurnAndItsKeyAtTheTimeout() {
        NeverCompleting listener = new NeverCompleting();
        App app = closing(app("reliable-amqp.listener.ack-timeout=200ms").start(listener));

        wire.sendAll(queue, List.of("a", "b"));
        wire.sendAll(queue + ".ordered", List.of("c", "d"));

        assertThat(Wire.idsOf(wire.take(queue + ".ordered.dlq", 2))).containsExactly("c", "d");
        eventually(() -> assertThat(copy(listener.runs)).containsExactly("a", "b"));
        assertAllSettled(app);
        assertThat(wire.depth(dlq)).isZero();
    }

    /** Runs in a JVM of its own, and ends it with status 0 once a thousand virtual threads are in the method at once. */
    static class Virtual {
        final CyclicBarrier together =
                new CyclicBarrier(1000, () -> Runtime.getRuntime().halt(0));

        @ReliableListener(queue = "${q}", concurrency = 1000)
        void on(String id) throws Exception {
            if (!Thread.currentThread().toString().startsWith("VirtualThread")) {
                Runtime.getRuntime().halt(1);
            }
            together.await();
        }

        public static void main(String[] settings) {
            new App.Builder().with(settings).start(new Virtual());
        }
    }

    @Test
    void aThousandHandlersRunAtOnceOnVirtualThreads(@TempDir Path folder) throws Exception {
        Path java = newestJava();
        Assumptions.assumeTrue(java != null, "No Java 21 or later is installed");
        wire.sendAll(wire.queue(queue), Wire.ids(1000));

        ChildJvm.assertSucceeds(
                java, List.of(), Virtual.class, node, folder, "q=" + queue, "spring.threads.virtual.enabled=true");
    }

    private static Path newestJava() throws IOException {
        Path home = Path.of(System.getProperty("java.home"));
        try (Stream<Path> installed = Files.list(home.getParent())) {
            return Stream.concat(Stream.of(home), installed)
                    .filter(StageTest::isAtLeast21)
                    .findFirst()
                    .orElse(null);
        }
    }

    private static boolean isAtLeast21(Path javaHome) {
        try {
            return Pattern.compile("JAVA_VERSION=\"(2[1-9]|[3-9]\\d)")
                    .matcher(Files.readString(javaHome.resolve("release")))
                    .find();
        } catch (IOException e) {
            return false;
        }
    }
}
