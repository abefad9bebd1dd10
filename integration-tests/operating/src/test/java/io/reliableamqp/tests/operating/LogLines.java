package io.reliableamqp.tests.operating;

import ch.qos.logback.classic.Logger;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.AppenderBase;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.slf4j.LoggerFactory;

/** What the library logs from now on, each line after its trace id. Other tests' lines are among them. */
final class LogLines extends AppenderBase<ILoggingEvent> implements AutoCloseable {

    private final Logger library = (Logger) LoggerFactory.getLogger("io.reliableamqp");
    private final Queue<String> lines = new ConcurrentLinkedQueue<>();

    LogLines() {
        start();
        library.addAppender(this);
    }

    @Override
    protected void append(ILoggingEvent event) {
        lines.add(event.getMDCPropertyMap().get("traceId") + " " + event.getFormattedMessage()
                + (event.getThrowableProxy() == null
                        ? ""
                        : " " + event.getThrowableProxy().getMessage()));
    }

    List<String> with(String text) {
        return lines.stream().filter(line -> line.contains(text)).toList();
    }

    @Override
    public void close() {
        library.detachAppender(this);
    }
}
