package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.ChildJvm;
import io.reliableamqp.tests.support.Wire;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.converter.SimpleMessageConverter;

/** A message that ends the process while its {@code orderBy} key is read, before any handler has it. */
@Tag("slow")
class KillerKeyTest extends WorkQueue {

    /** Runs in a JVM of its own, and notes each handling in the queue {@code <queue>.seen}. */
    static class Victim extends SimpleMessageConverter {
        @Override
        public Object fromMessage(Message message) {
            if ("7".equals(message.getMessageProperties().getMessageId())) {
                Runtime.getRuntime().halt(0);
            }
            return super.fromMessage(message);
        }

        public static void main(String[] settings) {
            new App.Builder().with(settings).start(new Victim(), Noting.class);
        }
    }

    record Noting(RabbitTemplate rabbit) {
        @ReliableListener(id = "work", queue = "${queue}", orderBy = "payload.length()")
        void on(String id, Message message) {
            rabbit.convertAndSend(message.getMessageProperties().getConsumerQueue() + ".seen", id);
            if (id.equals("9")) {
                Runtime.getRuntime().halt(0);
            }
        }
    }

    @Test
    void itAloneIsParked(@TempDir Path folder) throws Exception {
        declareOrdered();
        wire.queue(queue + ".seen");
        wire.sendAll(queue, Wire.ids(10));
        // As eleven earlier crashes would have left them.
        for (int crash = 0; crash < 11; crash++) {
            wire.call(channel -> {
                channel.basicConsume(queue, false, (tag, delivery) -> {}, tag -> {});
                eventually(() -> assertThat(wire.depth(queue)).isZero());
                return true;
            });
            eventually(() -> assertThat(wire.depth(queue)).isEqualTo(10));
        }
        List<String> seen = new ArrayList<>();
        for (int life = 0; life < 6 && !seen.contains("9"); life++) {
            ChildJvm.assertSucceeds(
                    Path.of(System.getProperty("java.home")),
                    List.of(),
                    Victim.class,
                    node(),
                    folder,
                    "queue=" + queue);
            wire.drain(queue + ".seen").forEach(each -> seen.add(Wire.text(each)));
        }

        assertThat(seen.stream().distinct()).containsExactly("0", "1", "2", "3", "4", "5", "6", "8", "9");
        assertThat(Wire.idsOf(wire.drain(dlq))).containsExactly("7");
    }
}
