package io.reliableamqp.autoconfigure;

import io.reliableamqp.support.SetupException;
import io.reliableamqp.support.Text;
import org.springframework.boot.diagnostics.AbstractFailureAnalyzer;
import org.springframework.boot.diagnostics.FailureAnalysis;
import org.springframework.core.Ordered;
import org.springframework.core.annotation.Order;

/** Ahead of Boot's analyzers, which would report only that binding failed. */
@Order(Ordered.HIGHEST_PRECEDENCE)
final class SetupFailureAnalyzer extends AbstractFailureAnalyzer<SetupException> {

    @Override
    protected FailureAnalysis analyze(Throwable rootFailure, SetupException cause) {
        return new FailureAnalysis(Text.oneLine(cause.problem()), Text.oneLine(cause.remedy()), cause);
    }
}
