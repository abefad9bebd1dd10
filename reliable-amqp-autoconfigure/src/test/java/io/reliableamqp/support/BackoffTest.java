package io.reliableamqp.support;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class BackoffTest {

    @Test
    void doublesUpToTheLongestPause() {
        Backoff backoff = new Backoff(Duration.ofMillis(200), Duration.ofSeconds(1));

        assertThat(IntStream.of(0, 1, 2, 3, 4, Integer.MAX_VALUE)
                        .mapToObj(failures -> backoff.after(failures).toMillis()))
                .containsExactly(200L, 200L, 400L, 800L, 1000L, 1000L);
    }
}
