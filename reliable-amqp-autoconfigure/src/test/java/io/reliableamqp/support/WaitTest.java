package io.reliableamqp.support;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class WaitTest {
    @Test
    void steadyAnswersAreAwaitedHoweverLongTheyTakeInAll() {
        List<CompletableFuture<Integer>> answers = steady(15);

        Wait.whileAnswersCome(answers, Duration.ofSeconds(1), Duration.ofMinutes(1));

        assertThat(answers).allMatch(CompletableFuture::isDone);
    }

    @Test
    void silenceEndsTheWait() {
        CompletableFuture<Integer> late = new CompletableFuture<Integer>().completeOnTimeout(1, 20, SECONDS);

        Wait.whileAnswersCome(
                List.of(CompletableFuture.completedFuture(0), late), Duration.ofMillis(50), Duration.ofMinutes(1));

        assertThat(late).isNotDone();
    }

    @Test
    void theLimitEndsItEvenWhileAnswersCome() {
        List<CompletableFuture<Integer>> answers = steady(200);

        Wait.whileAnswersCome(answers, Duration.ofSeconds(1), Duration.ofMillis(200));

        assertThat(answers.get(199)).isNotDone();
    }

    private static List<CompletableFuture<Integer>> steady(int count) {
        return IntStream.rangeClosed(1, count)
                .mapToObj(i -> new CompletableFuture<Integer>().completeOnTimeout(i, 100L * i, MILLISECONDS))
                .toList();
    }
}
