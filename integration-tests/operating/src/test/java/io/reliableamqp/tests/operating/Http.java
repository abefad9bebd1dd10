package io.reliableamqp.tests.operating;

import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Conditions;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;

/** An application's actuator, as a script would call it. */
record Http(String base) {

    private static final HttpClient CLIENT = HttpClient.newHttpClient();

    static Http of(App app) {
        return new Http("http://127.0.0.1:" + app.context().getEnvironment().getProperty("local.management.port")
                + "/actuator");
    }

    record Answer(int status, String text) {
        JsonNode json() {
            return JsonMapper.shared().readTree(text);
        }
    }

    Answer get(String path) {
        return send(request(path));
    }

    /** Writes to the endpoint. The body has single quotes for double ones. */
    Answer post(String action, String body) {
        return send(request("/reliableamqp/" + action)
                .header("Content-Type", "application/json")
                .POST(HttpRequest.BodyPublishers.ofString(body.replace('\'', '"'))));
    }

    HttpRequest.Builder request(String path) {
        return HttpRequest.newBuilder(URI.create(base + path)).timeout(Conditions.PATIENCE);
    }

    Answer send(HttpRequest.Builder request) {
        try {
            HttpResponse<String> response = CLIENT.send(request.build(), HttpResponse.BodyHandlers.ofString());
            return new Answer(response.statusCode(), response.body());
        } catch (IOException | InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }
}
