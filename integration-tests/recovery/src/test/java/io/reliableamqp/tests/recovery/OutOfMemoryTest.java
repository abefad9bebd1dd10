package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.Logger;
import ch.qos.logback.classic.LoggerContext;
import ch.qos.logback.classic.turbo.TurboFilter;
import ch.qos.logback.core.spi.FilterReply;
import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Command;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ShutdownSignalException;
import com.rabbitmq.client.TrafficListener;
import com.rabbitmq.client.impl.ForgivingExceptionHandler;
import io.reliableamqp.DeliveryAttempt;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.autoconfigure.SharedResources;
import io.reliableamqp.support.TimerThread;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.ChildJvm;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.slf4j.LoggerFactory;
import org.slf4j.Marker;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.beans.factory.config.BeanPostProcessor;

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
            breakTheLoggingOfThrowables();
            // A class that is first used in a full heap is lost to the JVM, so a success and a retry come first.
            eventually(() -> {
                synchronized (handled) {
                    assertThat(handled.cardinality()).isGreaterThan(1000);
                }
            });
            for (int round = 0; round < 4; round++) {
                Conditions.work(round == 0 ? 0 : 300);
                fillHeap();
            }
            eventually(() -> {
                synchronized (handled) {
                    assertThat(handled.cardinality()).isEqualTo(MESSAGES);
                }
            });
            Runtime.getRuntime().halt(0);
        }

        /** As it is, now and then, once a full heap has met the first use of Logback's classes for them. */
        private static void breakTheLoggingOfThrowables() {
            ((LoggerContext) LoggerFactory.getILoggerFactory()).addTurboFilter(new TurboFilter() {
                @Override
                public FilterReply decide(
                        Marker marker, Logger logger, Level level, String format, Object[] arguments, Throwable cause) {
                    boolean hasThrowable = cause != null
                            || (arguments != null
                                    && arguments.length > 0
                                    && arguments[arguments.length - 1] instanceof Throwable);
                    if (hasThrowable && level.isGreaterOrEqual(Level.WARN)) {
                        throw new NoClassDefFoundError("Could not log: " + format);
                    }
                    return FilterReply.NEUTRAL;
                }
            });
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

    /** The same with no listener, and sends under way. */
    static class Sender {
        public static void main(String[] settings) {
            App app = new App.Builder().with(settings).start();
            String queue = app.context().getEnvironment().getProperty("queue");
            Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> {
                failure.printStackTrace();
                Runtime.getRuntime().halt(1);
            });
            app.template().convertAndSend(queue, "first");
            Victim.breakTheLoggingOfThrowables();
            for (int round = 0; round < 4; round++) {
                for (int i = 0; i < 2000; i++) {
                    var unused = app.publisher().publish("", queue, "under way");
                }
                Victim.fillHeap();
                eventually(() ->
                        assertThat(app.publisher().publish("", queue, "after")).succeedsWithin(Duration.ofSeconds(15)));
            }
            Runtime.getRuntime().halt(0);
        }
    }

    @Test
    void sendingRecoversFromAPassingOutOfMemoryError(@TempDir Path folder) throws Exception {
        ChildJvm.assertSucceeds(
                Path.of(System.getProperty("java.home")),
                List.of("-Xmx64m", "-XX:+UseSerialGC"),
                Sender.class,
                node(),
                folder,
                "queue=" + wire.queue(queue));
    }

    /** Only a timer, so that nothing else has loaded the classes that its repair needs. */
    static class Ticking {
        public static void main(String[] settings) throws InterruptedException {
            AtomicInteger ticks = new AtomicInteger();
            var unused = new TimerThread(Thread::new, Duration.ofSeconds(2))
                    .scheduleWithFixedDelay(ticks::incrementAndGet, 0, 20, MILLISECONDS);

            long begun = System.nanoTime();
            for (int round = 0; round < 8; round++) {
                int before = ticks.get();
                while (ticks.get() < before + 2) {
                    if (System.nanoTime() - begun > SECONDS.toNanos(100)) {
                        Runtime.getRuntime().halt(1);
                    }
                    Thread.sleep(10);
                }
                Victim.fillHeap();
            }
            Runtime.getRuntime().halt(0);
        }
    }

    @Test
    void aTimerOutlivesAFullHeap(@TempDir Path folder) throws Exception {
        ChildJvm.assertSucceeds(
                Path.of(System.getProperty("java.home")),
                List.of("-Xmx32m", "-XX:+UseSerialGC"),
                Ticking.class,
                node(),
                folder);
    }

    /** Ends a connection's reader as a full heap does: once while it reads, and again while it reports that. */
    static class BrokenReader extends ForgivingExceptionHandler implements TrafficListener, BeanPostProcessor {
        final AtomicReference<Class<?>> failsAt = new AtomicReference<>();

        @Override
        public Object postProcessBeforeInitialization(Object bean, String name) {
            if (bean instanceof CachingConnectionFactory factory) {
                factory.getRabbitConnectionFactory().setTrafficListener(this);
                factory.getRabbitConnectionFactory().setExceptionHandler(this);
            }
            return bean;
        }

        @Override
        public void read(Command command) {
            Class<?> type = failsAt.get();
            if (type != null && type.isInstance(command.getMethod()) && failsAt.compareAndSet(type, null)) {
                throw new OutOfMemoryError("reading");
            }
        }

        @Override
        public void write(Command command) {}

        @Override
        public void handleUnexpectedConnectionDriverException(Connection connection, Throwable failure) {
            if (failure instanceof OutOfMemoryError) {
                throw new OutOfMemoryError("reporting");
            }
        }
    }

    @Test
    void aSendingConnectionThatLosesItsReaderIsReplacedAtOnce() {
        BrokenReader reader = new BrokenReader();
        wire.queue(queue);
        try (App app = App.on(node()).start(reader)) {
            reader.failsAt.set(AMQP.Confirm.SelectOk.class);

            app.template().convertAndSend(queue, "sent");

            assertThat(reader.failsAt).hasNullValue();
            assertThat(Wire.text(wire.take(queue))).isEqualTo("sent");
        }
    }

    @Test
    void noConfirmFollowsAReturnThatAFullHeapSwallowed() throws Exception {
        try (App app = App.on(node()).start()) {
            Channel channel = app.bean(SharedResources.class)
                    .brokers()
                    .named("")
                    .publishing()
                    .openChannel();
            channel.confirmSelect();
            channel.addReturnListener(returned -> {
                throw new OutOfMemoryError("noting a return");
            });

            channel.basicPublish("", queue + ".nowhere", true, null, new byte[0]);

            assertThatThrownBy(channel::waitForConfirms).isInstanceOf(ShutdownSignalException.class);
        }
    }

    @Test
    void aReceivingConnectionThatLosesItsReaderIsReplacedThoughNoListenerSeesTheError() {
        BrokenReader reader = new BrokenReader();
        BitSet handled = new BitSet();
        try (App app = App.on(node()).with("queue=" + queue).start(reader, new Counting(handled))) {
            eventually(() -> assertThat(wire.consumers(queue)).isOne());
            reader.failsAt.set(AMQP.Basic.Deliver.class);

            wire.sendAll(queue, Wire.ids(3));

            eventually(() -> assertThat(handled.cardinality()).isEqualTo(3));
            assertThat(reader.failsAt).hasNullValue();
        }
    }

    record Counting(BitSet handled) {
        @ReliableListener(id = "work", queue = "${queue}", concurrency = 4, retryDelays = "100ms", maxAttempts = 50)
        void on(String id, DeliveryAttempt attempt) {
            if (id.equals("0") && attempt.number() == 1) {
                throw new IllegalStateException("once");
            }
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
