package io.reliableamqp.actuate;

import static java.nio.file.StandardOpenOption.DELETE_ON_CLOSE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;
import static java.util.Objects.requireNonNull;

import io.reliableamqp.DeadLetter;
import io.reliableamqp.DeadLetters.Cause;
import io.reliableamqp.DeadLetters.Selection;
import io.reliableamqp.DeadLetters.Summary;
import io.reliableamqp.convert.JsonConverter;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Function;
import org.springframework.core.io.InputStreamResource;
import org.springframework.core.io.Resource;

/** What the endpoint reads from a dead-letter queue. Each is a scan. */
record DeadLetterViews(Jobs jobs, Summaries summaries, MessageViews views) {

    Json summary(String listener, Selection selection) {
        Summary summary = jobs.read(listener, letters -> letters.summarize(listener, selection));
        String name = summaries.add(listener, summary);
        List<Json> causes = new ArrayList<>();
        for (Cause cause : summary.causes()) {
            causes.add(new Json()
                    .with("reason", cause.reason())
                    .with("exception", cause.exception())
                    .with("count", cause.count())
                    .with("first", cause.first())
                    .with("last", cause.last())
                    .with("selection", Summaries.nameOfCause(name, causes.size())));
        }
        return new Json()
                .with("parked", summary.parked())
                .with("count", summary.count())
                .with("selection", name)
                .with("causes", causes);
    }

    Json oldest(String listener, Selection selection) {
        List<Json> shown = new ArrayList<>();
        forEach(listener, selection, letter -> shown.add(views.show(letter)));
        return new Json().with("deadLetters", shown);
    }

    /** In the summary's order, whatever the queue's is by now, and without those that have left the queue. */
    Json page(String listener, String name, int offset, int size) {
        Selection page = summaries.selection(listener, name).page(offset, size);
        Map<Long, Deque<Json>> found = new HashMap<>();
        forEach(
                listener,
                page,
                letter -> found.computeIfAbsent(letter.fingerprint(), key -> new ArrayDeque<>())
                        .add(views.show(letter)));
        List<Json> shown = new ArrayList<>();
        int position = offset;
        for (Long fingerprint : requireNonNull(page.fingerprints())) {
            Json letter = found.getOrDefault(fingerprint, new ArrayDeque<>()).poll();
            if (letter != null) {
                shown.add(letter.with("position", position).with("selection", Summaries.nameOfMessage(name, position)));
            }
            position++;
        }
        return new Json().with("deadLetters", shown).with("gone", position - offset - shown.size());
    }

    /**
     * A line of JSON for each message. It goes through a file, so that it takes no heap, a slow client does not hold the
     * queue, and a scan that fails is not taken for a whole download.
     */
    Resource download(String listener, Selection selection) throws IOException {
        Function<DeadLetter, Json> export = views.exporter();
        FileChannel file = FileChannel.open(Files.createTempFile("reliable-amqp", null), READ, WRITE, DELETE_ON_CLOSE);
        try {
            OutputStream lines = new BufferedOutputStream(Channels.newOutputStream(file));
            forEach(listener, selection, letter -> writeLine(lines, export.apply(letter)));
            lines.flush();
            return new InputStreamResource(Channels.newInputStream(file.position(0)));
        } catch (IOException | RuntimeException e) {
            file.close();
            throw e;
        }
    }

    private static void writeLine(OutputStream lines, Json json) {
        try {
            lines.write(JsonConverter.PLAIN.write(json));
            lines.write('\n');
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private void forEach(String listener, Selection selection, Consumer<DeadLetter> reader) {
        jobs.read(listener, letters -> {
            letters.forEach(listener, selection, reader);
            return true;
        });
    }
}
