package io.reliableamqp.publish;

import static java.util.concurrent.TimeUnit.MINUTES;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.publish.SendBudget.Claim;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntFunction;
import org.junit.jupiter.api.Test;

class SendBudgetTest {

    private final SendBudget budget = new SendBudget();

    private static Claim claim(String key, Thread sender) {
        return new Claim(new Destination("", key), sender, SendBudget.weight(1));
    }

    private int takeAll(IntFunction<Claim> claims) {
        int taken = 0;
        while (taken <= SendBudget.MESSAGES && budget.acquire(claims.apply(taken), 0)) {
            taken++;
        }
        return taken;
    }

    @Test
    void neitherOneDestinationNorOneThreadTakesItAll() {
        Thread flooding = new Thread();

        assertThat(takeAll(i -> claim("full", flooding))).isEqualTo(3072);
        assertThat(takeAll(i -> claim("full", new Thread()))).isZero();
        assertThat(takeAll(i -> claim("key" + i, flooding))).isEqualTo(512);
        assertThat(takeAll(i -> claim("other" + i, new Thread()))).isEqualTo(512);
    }

    @Test
    void aLargeSendIsNotStarvedBySmallOnes() throws Exception {
        Claim small = claim("busy", Thread.currentThread());
        takeAll(i -> small);
        CompletableFuture<Boolean> granted = new CompletableFuture<>();
        Thread waiter = new Thread(() -> granted.complete(budget.acquire(
                new Claim(small.destination(), Thread.currentThread(), 20_000_000), MINUTES.toNanos(1))));
        waiter.start();
        Wait.until(() -> waiter.getState() == Thread.State.TIMED_WAITING, Duration.ofMinutes(1));

        budget.release(small);

        assertThat(budget.acquire(small, 0)).isFalse();
        assertThat(granted.get()).isTrue();
    }
}
