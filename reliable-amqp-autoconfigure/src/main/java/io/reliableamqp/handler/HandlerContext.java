package io.reliableamqp.handler;

import io.reliableamqp.convert.Conversion;
import io.reliableamqp.send.DefaultReliablePublisher;
import io.reliableamqp.send.HeldSends;
import io.reliableamqp.send.StraySends;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.validation.Validator;

/**
 * What the application lends a listener's method.
 *
 * @param inbox null unless the listener is idempotent
 * @param repliesNeedContext whether a send interceptor may read what a listener interceptor has set on the thread
 */
public record HandlerContext(
        Conversion conversion,
        DefaultReliablePublisher publisher,
        HeldSends heldSends,
        StraySends straySends,
        @Nullable Inbox inbox,
        Supplier<@Nullable Validator> validator,
        boolean repliesNeedContext,
        ConfigurableBeanFactory beans) {}
