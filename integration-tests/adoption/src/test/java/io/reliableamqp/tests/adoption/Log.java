package io.reliableamqp.tests.adoption;

import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.AppenderBase;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;
import org.slf4j.LoggerFactory;

/** What the applications of this JVM log while it is open. Tests run side by side, so each looks for its own names. */
final class Log extends AppenderBase<ILoggingEvent> implements AutoCloseable {

    private final ch.qos.logback.classic.Logger root = (ch.qos.logback.classic.Logger) LoggerFactory.getLogger("ROOT");
    private final List<String> entries = new CopyOnWriteArrayList<>();

    Log() {
        start();
        root.addAppender(this);
    }

    @Override
    protected void append(ILoggingEvent event) {
        entries.add(event.getLevel() + " " + event.getFormattedMessage());
    }

    /** The entries, each beginning with its level, that hold all of these. */
    List<String> with(String... parts) {
        return entries.stream()
                .filter(entry -> Stream.of(parts).allMatch(entry::contains))
                .toList();
    }

    @Override
    public void close() {
        root.detachAppender(this);
    }
}
