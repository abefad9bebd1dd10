package io.reliableamqp.tests.storage;

import ch.qos.logback.classic.Logger;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.AppenderBase;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.slf4j.LoggerFactory;

/** What the outbox and the inbox of any application in this JVM log while it is open. */
final class Log extends AppenderBase<ILoggingEvent> implements AutoCloseable {

    private final Logger source = (Logger) LoggerFactory.getLogger("io.reliableamqp.jdbc");
    private final List<String> lines = new CopyOnWriteArrayList<>();

    Log() {
        start();
        source.addAppender(this);
    }

    List<String> containing(String text) {
        return lines.stream().filter(line -> line.contains(text)).toList();
    }

    @Override
    protected void append(ILoggingEvent event) {
        lines.add(event.getLevel() + " " + event.getFormattedMessage());
    }

    @Override
    public void close() {
        source.detachAppender(this);
    }
}
