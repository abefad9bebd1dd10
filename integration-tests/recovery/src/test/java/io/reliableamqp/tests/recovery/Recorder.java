package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatNoException;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.Consumer;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;

/** A listener on a queue of its own, which notes the id of each message that it has handled. */
final class Recorder {

    final String queue = Wire.unique("faults");
    final Queue<String> handled = new ConcurrentLinkedQueue<>();
    volatile Consumer<Message> work = message -> {};

    App start(App.Builder app) {
        return app.with("queue=" + queue).start(this);
    }

    /** Sends until a send is accepted, and waits until that message has been handled. */
    void awaitRoundTrip(App app) {
        String id = Wire.unique("id");
        Message message = MessageBuilder.withBody(new byte[0]).setMessageId(id).build();
        eventually(() -> assertThatNoException().isThrownBy(() -> app.template().send(queue, message)));
        eventually(() -> assertThat(handled).contains(id));
    }

    @ReliableListener(id = "work", queue = "${queue}")
    void on(Message message) {
        work.accept(message);
        handled.add(message.getMessageProperties().getMessageId());
    }
}
