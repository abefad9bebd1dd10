package io.reliableamqp.tests.operating;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.withId;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.tests.support.App;
import java.net.http.HttpRequest;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.springframework.transaction.support.TransactionTemplate;
import tools.jackson.databind.JsonNode;

class EndpointTest extends Scenario {

    private static final String UNRESTRICTED = "management.endpoint.reliableamqp.access=unrestricted";

    @Test
    void exposingEveryEndpointGivesReadAccessWithoutPayloadsHeadersOrErrors() {
        App app = closing(app(Part.DATABASE)
                .with(WEB)
                .with("reliable-amqp.outbox.enabled=true", "spring.jackson.property-naming-strategy=SNAKE_CASE")
                .start(worker));
        Http http = Http.of(app);
        wire.send("", queue, withId("m").headers(Map.of("token", "secret")), "state secret");
        app.bean(TransactionTemplate.class)
                .executeWithoutResult(status -> app.template().convertAndSend("nowhere", "secret"));
        awaitDepth(dlq, 1);

        eventually(() -> {
            JsonNode overview = http.get("/reliableamqp").json();
            assertThat(overview.path("writable").asBoolean()).isFalse();
            assertThat(overview.at("/listeners/0").toString())
                    .contains(
                            "\"state\":\"UP\"",
                            "\"prefetch\":",
                            "\"inFlight\":0",
                            "\"queue\":\"" + dlq + "\",\"depth\":1");
            assertThat(http.get("/reliableamqp/outbox").text())
                    .contains("nowhere")
                    .doesNotContain("error", "secret");
        });
        assertThat(http.get("/reliableamqp/dead-letters?listener=work").text())
                .contains("\"id\":\"m\"", "IllegalStateException")
                .doesNotContain("secret", "Worker.on");
        for (String action : List.of("pause", "replay", "discard", "retry-outbox", "discard-outbox")) {
            assertThat(http.post(action, "{'listener': 'work', 'all': true}").status())
                    .isEqualTo(405);
        }
        assertThat(wire.depth(dlq)).isEqualTo(1);
    }

    @Test
    void writesDoWhatTheySayAndNothingWhenTheRequestIsUnclear() {
        App app = closing(app(Part.DATABASE)
                .with(WEB)
                .with(
                        UNRESTRICTED,
                        "reliable-amqp.outbox.enabled=true",
                        "management.endpoint.reliableamqp.show-headers=true")
                .start(worker));
        Http http = Http.of(app);
        wire.send("", queue, withId("a,b").headers(Map.of("tenant", "t1")), "state secret");
        wire.sendAll(queue, List.of("state2", "argument"));
        awaitDepth(dlq, 3);
        assertThat(http.get("/reliableamqp/dead-letters?listener=work").text())
                .contains("t1")
                .doesNotContain("secret");

        assertThat(http.post("discard", "{'listener': 'work', 'ids': 'a,b'}").text())
                .contains("Nothing is selected");
        assertThat(http.post("discard", "{'listener': 'wrok', 'all': true}").text())
                .contains("The ids are [work]");
        assertThat(http.post("discard", "{'listener': 'work', 'all': true, 'limit': -1}")
                        .status())
                .isEqualTo(400);
        assertThat(http.post("purge", "{}").status()).isEqualTo(400);
        // What a form on another site could send.
        HttpRequest.Builder form =
                http.request("/reliableamqp/discard?listener=work&all=true").POST(HttpRequest.BodyPublishers.noBody());
        assertThat(http.send(form).status()).isEqualTo(415);
        assertThat(http.send(form.header("Content-Type", "text/plain")).status())
                .isEqualTo(415);
        assertThat(wire.depth(dlq)).isEqualTo(3);

        assertThat(http.post("pause", "{'listener': 'work'}").text()).contains("this instance only");
        eventually(() -> assertThat(wire.consumers(queue)).isZero());
        assertThat(http.post("discard", "{'listener': 'work', 'id': 'a,b'}").text())
                .isEqualTo("{\"count\":1}");
        assertThat(http.post("replay", "{'listener': 'work', 'exception': 'java.lang.IllegalStateException'}")
                        .text())
                .isEqualTo("{\"count\":1}");
        worker.repaired = true;
        assertThat(wire.depth(queue)).isEqualTo(1);
        http.post("resume", "{'listener': 'work'}");
        eventually(() -> assertThat(worker.ids()).containsExactly("state2"));

        String late = queue + ".late";
        app.bean(TransactionTemplate.class).executeWithoutResult(status -> {
            app.template().convertAndSend(late, "one");
            app.template().convertAndSend(late, "two");
        });
        eventually(() -> assertThat(http.get("/reliableamqp/outbox").json().path("stuck"))
                .hasSize(2));
        String row = http.get("/reliableamqp/outbox").json().at("/stuck/0/id").asString();
        eventually(() -> assertThat(
                        http.post("discard-outbox", "{'id': '" + row + "'}").text())
                .isEqualTo("{\"count\":1}"));
        eventually(() ->
                assertThat(http.post("retry-outbox", "{'all': true}").text()).isEqualTo("{\"count\":1}"));
        wire.queue(late);
        eventually(() -> assertThat(
                        http.get("/reliableamqp").json().at("/outbox/rows").asInt(-1))
                .isZero());
        assertThat(wire.depth(late)).isEqualTo(1);
    }
}
