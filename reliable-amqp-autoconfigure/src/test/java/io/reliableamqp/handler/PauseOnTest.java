package io.reliableamqp.handler;

import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.Reason;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.net.BindException;
import java.net.ConnectException;
import java.net.SocketException;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.AmqpRejectAndDontRequeueException;

class PauseOnTest {
    private final RetryPolicy policy = new RetryPolicy(
            List.of(Duration.ofSeconds(1)),
            2,
            List.of(IOException.class, BindException.class),
            List.of(SocketException.class));

    private boolean pauses(Throwable thrown) {
        return policy.pausesOn(Failure.of(null, thrown));
    }

    @Test
    void theNearerTypeDecidesBetweenPausingAndParking() {
        assertThat(pauses(new IllegalStateException(new ConnectException()))).isTrue();
        assertThat(policy.reasonToPark(new ConnectException(), 1)).isNull();
        assertThat(pauses(new BindException())).isFalse();
        assertThat(policy.reasonToPark(new FileNotFoundException(), 1)).isEqualTo(Reason.NOT_RETRYABLE);
    }

    @Test
    void theOuterExceptionDecidesBeforeItsCause() {
        assertThat(pauses(new AmqpRejectAndDontRequeueException(new ConnectException())))
                .isFalse();
    }
}
