package io.reliableamqp.tests.operating;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.withId;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.DeadLetters;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.io.ByteArrayOutputStream;
import java.net.http.HttpRequest;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import java.util.zip.GZIPOutputStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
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
        assertThat(found(http, "text=secret")).isZero();
        assertThat(found(http, "text=token")).isZero();
        assertThat(found(http, "text=illegalstate")).isOne();
        assertThat(http.get("/reliableamqp/download?listener=work").text())
                .contains("show-payloads")
                .doesNotContain("bodyBase64");
        for (String action : List.of("pause", "replay", "stop", "discard", "retry-outbox", "discard-outbox")) {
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
        assertThat(http.post("discard", "{'listener': 'work', 'selection': 'old.0'}")
                        .text())
                .contains("does not know that list");
        assertThat(http.post("discard", "{'listener': 'work', 'all': true, 'notAfter': 1}")
                        .text())
                .contains("too late");
        for (String narrower :
                List.of("'until': '2020-01-01T00:00:00Z'", "'routingKey': 'other'", "'text': 'secret'")) {
            assertThat(http.post("discard", "{'listener': 'work', 'all': true, " + narrower + "}")
                            .text())
                    .isEqualTo("{\"count\":0}");
        }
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

    @ParameterizedTest
    @ValueSource(strings = {"errors", "headers", "payloads"})
    void oneSettingRevealsOnlyItsOwnPartAndNoIdConfirmsAGuessAtTheRest(String shown) {
        App app = closing(app().with(WEB)
                .with(PAUSED, UNRESTRICTED, "management.endpoint.reliableamqp.show-" + shown + "=true")
                .start(worker));
        Http http = Http.of(app);
        Map<String, Object> headers =
                Map.of("reliable-error", "in-errors", "reliable-stack", "at-errors", "token", "in-headers");
        wire.send("", dlq, withId(null).headers(headers), "in-payloads");
        wire.send("", dlq, withId(null), "other");
        awaitDepth(dlq, 2);
        String digest = app.bean(DeadLetters.class).peek("work", 1).get(0).id();

        var list = http.get("/reliableamqp/dead-letters?listener=work");
        for (String part : List.of("errors", "headers", "payloads")) {
            assertThat(list.text().contains("in-" + part)).as(part).isEqualTo(part.equals(shown));
            assertThat(found(http, "text=in-" + part)).as(part).isEqualTo(part.equals(shown) ? 1 : 0);
        }
        assertThat(found(http, "text=at-errors")).isEqualTo(shown.equals("errors") ? 1 : 0);

        assertThat(list.text()).doesNotContain(digest);
        assertThat(found(http, "id=" + digest)).isZero();
        assertThat(found(http, "text=" + digest)).isZero();
        String id = list.json().at("/deadLetters/0/id").asString();
        assertThat(id).startsWith("sha256:");
        assertThat(found(http, "text=" + id)).isOne();
        assertThat(http.post("discard", "{'listener': 'work', 'id': '" + id + "'}")
                        .text())
                .isEqualTo("{\"count\":1}");
        assertThat(wire.drain(dlq)).map(Wire::text).containsExactly("other");
    }

    @Test
    void onlyTheBeginningOfAHugeCompressedBodyIsUnpacked() throws Exception {
        Http http = Http.of(
                closing(app().with(WEB).with(EVERYTHING_ALLOWED).with(PAUSED).start(worker)));
        ByteArrayOutputStream packed = new ByteArrayOutputStream();
        try (var gzip = new GZIPOutputStream(packed)) {
            // Both cuts fall inside a character.
            gzip.write(("kettle" + "€".repeat(2_000_000) + "teapot").getBytes(UTF_8));
        }
        // Whoever unpacks it all meets a wrong checksum.
        byte[] body = packed.toByteArray();
        body[body.length - 8]++;
        wire.send("", dlq, withId("huge").contentEncoding("gzip").build(), body);
        awaitDepth(dlq, 1);

        assertThat(http.get("/reliableamqp/dead-letters?listener=work").text())
                .contains("kettle€€", "€…", "\"bodyIsCut\":true");
        assertThat(found(http, "text=kettle%E2%82%AC")).isOne();
        assertThat(found(http, "text=teapot")).isZero();
    }

    private static int found(Http http, String search) {
        return http.get("/reliableamqp/summary?listener=work&" + search)
                .json()
                .path("count")
                .asInt(-1);
    }

    @Test
    void messagesAreFoundAndShownAsTheyWereSentAndDownloadedWhole() throws Exception {
        Http http = Http.of(
                closing(app().with(WEB).with(EVERYTHING_ALLOWED).with(PAUSED).start(worker)));
        park("a", 30, "shop.Timeout");
        park("b", 5, "bank.Timeout");
        ByteArrayOutputStream packed = new ByteArrayOutputStream();
        try (var gzip = new GZIPOutputStream(packed)) {
            gzip.write(("Kettle " + "x".repeat(9000)).getBytes(UTF_8));
        }
        Map<String, Object> headers =
                Map.of("lines", "one\ntwo", "bytes", new byte[] {1, -1}, "long", "y".repeat(2000));
        wire.send(
                "",
                dlq,
                withId("gzip")
                        .contentEncoding("gzip")
                        .correlationId("c1")
                        .headers(headers)
                        .build(),
                packed.toByteArray());
        byte[] latin = "café".getBytes(ISO_8859_1);
        wire.send(
                "",
                dlq,
                withId("latin").contentType("text/plain; charset=ISO-8859-1").build(),
                latin);
        wire.send("", dlq, withId("undeclared").build(), latin);
        awaitDepth(dlq, 38);

        assertThat(Stream.of(
                                "id=a7",
                                "exception=bank.Timeout",
                                "routingKey=key.a",
                                "from=2026-03-01T12:00:03Z&until=2026-03-01T12:00:06Z",
                                "text=kettle",
                                "text=bytes:+0x01ff",
                                "text=CAF%C3%89")
                        .map(search -> found(http, search)))
                .containsExactly(1, 5, 30, 5, 1, 1, 1);
        String all = http.get("/reliableamqp/summary?listener=work")
                .json()
                .path("selection")
                .asString();
        JsonNode page = http.get("/reliableamqp/dead-letters?listener=work&offset=35&selection=" + all)
                .json()
                .path("deadLetters");
        assertThat(page.at("/0").toString())
                .contains(
                        "one\\ntwo",
                        "0x01ff",
                        "yy…",
                        "Kettle xx",
                        "xx…",
                        "\"bodyIsCut\":true",
                        "\"contentEncoding\":\"gzip\"",
                        "\"correlationId\":\"c1\"");
        assertThat(page.at("/1/body").asString()).isEqualTo("café");
        assertThat(page.at("/2/body").asString()).isEqualTo("caf\\xe9");
        String one = page.at("/0/selection").asString();
        JsonNode saved = http.get("/reliableamqp/download?listener=work&selection=" + one)
                .json();
        assertThat(Base64.getDecoder().decode(saved.path("bodyBase64").asString()))
                .isEqualTo(packed.toByteArray());
        assertThat(saved.at("/headers/long").asString()).hasSize(2000);

        assertThat(http.post("discard", "{'listener': 'work', 'selection': '" + one + "'}")
                        .text())
                .isEqualTo("{\"count\":1}");
        assertThat(http.get("/reliableamqp/dead-letters?listener=work&offset=35&selection=" + all)
                        .text())
                .contains("\"gone\":1");
        assertThat(http.get("/reliableamqp/download?listener=work").text().lines())
                .hasSize(37);

        // What a scan on another instance looks like.
        String parked = dlq + "\",\"depth\":37";
        eventually(() -> assertThat(http.get("/reliableamqp").text()).contains(parked));
        wire.call(scan -> {
            scan.basicConsume(dlq, false, (tag, delivery) -> {}, tag -> {});
            awaitDepth(dlq, 0);
            return assertThat(http.get("/reliableamqp").text()).contains(parked);
        });
    }
}
