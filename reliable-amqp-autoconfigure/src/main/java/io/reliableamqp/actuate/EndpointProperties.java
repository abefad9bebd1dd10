package io.reliableamqp.actuate;

import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;

/**
 * What the endpoint may reveal of messages.
 *
 * @param showPayloads Whether the bodies of dead letters are shown.
 * @param showHeaders Whether the values of their headers are shown.
 * @param showErrors Whether error texts and stack traces are shown. They may quote payloads.
 */
@ConfigurationProperties("management.endpoint.reliableamqp")
public record EndpointProperties(
        @DefaultValue("false") boolean showPayloads,
        @DefaultValue("false") boolean showHeaders,
        @DefaultValue("false") boolean showErrors) {}
