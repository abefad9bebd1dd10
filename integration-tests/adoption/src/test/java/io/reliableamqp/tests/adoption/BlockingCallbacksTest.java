package io.reliableamqp.tests.adoption;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import org.junit.jupiter.api.Test;
import org.springframework.messaging.handler.annotation.SendTo;

class BlockingCallbacksTest extends Fixture {
    static class Replier {
        @ReliableListener(queue = "${q}")
        @SendTo("${q}.out")
        String on(String text) {
            return text;
        }
    }

    @Test
    @SuppressWarnings("FutureReturnValueIgnored")
    void callbacksThatBlockHoldUpNoOtherFutureAndNoAck() throws Exception {
        String out = classic(queue + ".out", Map.of());
        String sink = classic(queue + ".sink", Map.of());
        TcpProxy proxy = closing(NODE.proxy());
        App app = declared(closing(App.on(proxy).with("q=" + queue).start(new Replier())));
        app.publisher().publish("", sink, "connects").join();
        CountDownLatch blocked = new CountDownLatch(100);
        Semaphore gate = new Semaphore(0);
        closing(() -> gate.release(100));

        // No confirm may come before its callback is attached, or the callback would run on this thread.
        try (Fault stall = proxy.stall()) {
            for (int i = 0; i < 100; i++) {
                app.publisher().publish("", sink, "slow").thenRun(() -> {
                    blocked.countDown();
                    gate.acquireUninterruptibly();
                });
            }
        }

        assertThat(blocked.await(20, SECONDS)).as("every callback runs").isTrue();
        assertThat(app.publisher().publish("", sink, "other")).succeedsWithin(Conditions.PATIENCE);
        wire.sendAll(queue, List.of("request"));
        assertThat(Wire.text(wire.take(out))).isEqualTo("request");
        assertAllSettled(app);
    }
}
