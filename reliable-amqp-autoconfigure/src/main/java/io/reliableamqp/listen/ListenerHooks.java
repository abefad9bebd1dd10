package io.reliableamqp.listen;

import io.reliableamqp.ListenerInterceptor;
import io.reliableamqp.deadletter.ParkedEvents;
import java.util.List;

/**
 * Where the application takes part in every listener's work.
 *
 * @param logsThrowables whether a failure's log line has the throwable, whose text may quote the payload
 */
public record ListenerHooks(
        List<ListenerInterceptor> interceptors, ParkedEvents parkedEvents, boolean logsThrowables) {}
