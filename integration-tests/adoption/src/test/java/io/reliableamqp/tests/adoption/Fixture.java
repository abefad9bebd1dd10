package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatNoException;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.autoconfigure.SharedResources;
import io.reliableamqp.support.SetupException;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.OnBroker;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;

/** A test with a queue and an exchange name of its own on the shared node. Listeners use {@code ${q}} and {@code ${x}}. */
abstract class Fixture extends OnBroker {

    static final RabbitNode NODE = RabbitNode.shared();

    final String queue = unique("q") + "q";
    final String dlq = queue + ".dlq";
    final String exchange = unique("x") + "x";
    final Log log = closing(new Log());

    App.Builder app(String... settings) {
        return App.on(NODE).with("q=" + queue, "x=" + exchange).with(settings);
    }

    App start(Object... parts) {
        return declared(closing(app().start(parts)));
    }

    /** A start does not wait long for a slow broker, and a message from outside must find its queue. */
    static App declared(App app) {
        app.bean(SharedResources.class)
                .brokers()
                .all()
                .forEach(broker -> broker.reconciler().catchUp().join());
        return app;
    }

    /** Declares a durable classic queue, with arguments. */
    String classic(String name, Map<String, Object> arguments) {
        return wire.call(channel -> channel.queueDeclare(name, true, false, false, arguments))
                .getQueue();
    }

    /** Removes all that the queue holds, and gives the bodies. */
    List<String> bodies(String name) {
        return wire.drain(name).stream().map(Wire::text).toList();
    }

    boolean exists(String name) {
        return catchThrowable(() -> wire.depth(name)) == null;
    }

    /** The failure analysis that Boot prints when this start fails. */
    String refusal(App.Builder app, Object... parts) {
        Throwable failure = catchThrowable(() -> closing(app.start(parts)));
        SetupException cause = Stream.iterate(failure, Objects::nonNull, Throwable::getCause)
                .filter(SetupException.class::isInstance)
                .map(SetupException.class::cast)
                .findFirst()
                .orElseThrow(() -> new AssertionError("The start was not refused", failure));
        List<String> reports = log.with("APPLICATION FAILED TO START", cause.problem(), "Action:", cause.remedy());
        assertThat(reports).isNotEmpty();
        return reports.get(0);
    }

    /** Once the application is closed, whatever it did not acknowledge is back in the queue. */
    void assertAllSettled(App app) {
        app.close();
        eventually(() -> assertThat(wire.consumers(queue)).isZero());
        assertThat(wire.depth(queue)).isZero();
    }

    /** Takes any text, and fails on "bad". */
    static class Texts {
        final List<String> runs = new CopyOnWriteArrayList<>();

        void handle(String text) {
            runs.add(text);
            if (text.equals("bad")) {
                throw new IllegalStateException("bad");
            }
        }
    }

    static class OnQueue extends Texts {
        @ReliableListener(queue = "${q}")
        void on(String text) {
            handle(text);
        }
    }

    static class OnExchange extends Texts {
        @ReliableListener(queue = "${q}", exchange = "${x}")
        void on(String text) {
            handle(text);
        }
    }

    /** The queue is declared with its first message. */
    List<Delivery> takeKept(int count) {
        String kept = "reliable-amqp.unroutable";
        eventually(() -> assertThatNoException().isThrownBy(() -> wire.depth(kept)));
        return wire.take(kept, count);
    }

    static String newVirtualHost() {
        String name = Wire.unique("vhost");
        NODE.ctl("eval", """
                ok = rabbit_vhost:add(<<"%1$s">>, <<"test">>),
                ok = rabbit_auth_backend_internal:set_permissions(
                    <<"guest">>, <<"%1$s">>, <<".*">>, <<".*">>, <<".*">>, <<"test">>).
                """.formatted(name));
        return name;
    }
}
