package io.reliableamqp.benchmarks.speed;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.autoconfigure.Listeners;
import io.reliableamqp.listen.Listener;
import java.util.Collection;
import java.util.List;
import org.springframework.context.ApplicationContext;

/** An application with a listener on each of the round's queues. */
record ManyListeners(Work work) {

    /** The queues that {@link #setting} names. */
    static final String QUEUES = "#{'${bench.queues}'.split(',')}";

    @ReliableListener(queue = QUEUES)
    void on(byte[] body) {
        work.handle(body);
    }

    static String setting(List<String> queues) {
        return "bench.queues=" + String.join(",", queues);
    }

    static void listen(Round round) {
        awaitSubscriptions(OurListeners.application(round)
                .beans(ManyListeners.class)
                .set(setting(round.queues))
                .start(round));
    }

    /** An application does not wait long for its queues to be declared, and the broker does not count a standby. */
    static void awaitSubscriptions(ApplicationContext application) {
        Collection<Listener> all = application.getBean(Listeners.class).all();
        Lab.await(
                "Subscribed",
                () -> all.stream()
                        .filter(each -> each.status().problem() == null)
                        .count(),
                all.size());
    }
}
