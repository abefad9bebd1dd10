package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.ChildJvm;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

@Tag("slow")
class OutOfMemoryTest extends WorkQueue {
    private static final int MESSAGES = 40_000;

    /** Runs in a JVM of its own. It fills its heap for a moment, again and again, and ends with status 0 once all is handled. */
    static class Victim {
        static volatile List<byte[]> hoard;

        public static void main(String[] settings) {
            BitSet handled = new BitSet(MESSAGES);
            new App.Builder().with(settings).start(new Counting(handled));
            Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> {
                failure.printStackTrace();
                Runtime.getRuntime().halt(1);
            });
            for (int round = 0; round < 4; round++) {
                Conditions.work(300);
                fillHeap();
            }
            eventually(() -> {
                synchronized (handled) {
                    assertThat(handled.cardinality()).isEqualTo(MESSAGES);
                }
            });
            Runtime.getRuntime().halt(0);
        }

        private static void fillHeap() {
            hoard = new ArrayList<>(100_000);
            for (int size = 1 << 20; size > 0; ) {
                try {
                    hoard.add(new byte[size]);
                } catch (OutOfMemoryError e) {
                    size /= 32;
                }
            }
            long until = System.nanoTime() + 300_000_000;
            while (System.nanoTime() - until < 0) {
                Thread.onSpinWait();
            }
            hoard = null;
        }
    }

    record Counting(BitSet handled) {
        @ReliableListener(id = "work", queue = "${queue}", concurrency = 4, retryDelays = "100ms", maxAttempts = 50)
        void on(String id) {
            synchronized (handled) {
                handled.set(Integer.parseInt(id));
            }
        }
    }

    @Test
    void aListenerRecoversFromAPassingOutOfMemoryError(@TempDir Path folder) throws Exception {
        wire.sendAll(wire.queue(queue), Wire.ids(MESSAGES));

        ChildJvm.assertSucceeds(
                Path.of(System.getProperty("java.home")),
                List.of("-Xmx64m", "-XX:+UseSerialGC"),
                Victim.class,
                node(),
                folder,
                "queue=" + queue);
    }
}
