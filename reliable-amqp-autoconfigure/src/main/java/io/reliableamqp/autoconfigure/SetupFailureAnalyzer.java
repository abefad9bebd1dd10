package io.reliableamqp.autoconfigure;

import io.reliableamqp.support.SetupException;
import io.reliableamqp.support.Text;
import java.util.stream.Collectors;
import org.springframework.boot.diagnostics.AbstractFailureAnalyzer;
import org.springframework.boot.diagnostics.FailureAnalysis;
import org.springframework.core.Ordered;
import org.springframework.core.annotation.Order;

/** Ahead of Boot's analyzers, which would report only that binding failed. */
@Order(Ordered.HIGHEST_PRECEDENCE)
final class SetupFailureAnalyzer extends AbstractFailureAnalyzer<SetupException> {

    @Override
    protected FailureAnalysis analyze(Throwable rootFailure, SetupException cause) {
        // A remedy keeps its line breaks, because it may hold SQL to paste.
        String remedy = cause.remedy().lines().map(Text::oneLine).collect(Collectors.joining("\n"));
        return new FailureAnalysis(Text.oneLine(cause.problem()), remedy, cause);
    }
}
