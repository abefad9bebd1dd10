package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.UnroutableException;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import java.util.concurrent.Executor;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.AnonymousQueue;
import org.springframework.amqp.rabbit.core.RabbitAdmin;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;

/** Which of a template's calls share the connection that listeners use. */
class TemplateConnectionsTest extends Fixture {
    @Test
    @Tag("slow")
    void aRequestOrAnInvokeDuringAnAlarmStopsNoListener() throws Exception {
        RabbitNode node = closing(RabbitNode.start());
        Wire own = closing(new Wire(node));
        String requests = own.queue(queue + ".requests");
        own.sendAll(own.queue(queue), Wire.ids(20));
        OnQueue listener = new OnQueue();
        App app = declared(closing(App.on(node)
                .with(
                        "q=" + queue,
                        "reliable-amqp.listener.auto-startup=false",
                        "reliable-amqp.listener.prefetch=1",
                        "spring.rabbitmq.template.reply-timeout=100ms")
                .start(listener)));

        Executor threads = task -> new Thread(task).start();
        try (Fault alarm = node.memoryAlarm()) {
            threads.execute(() -> app.template().convertSendAndReceive(requests, "asked"));
            threads.execute(() -> app.template()
                    .invoke(operations -> operations.execute(channel -> {
                        channel.basicPublish("", requests, null, new byte[0]);
                        return true;
                    })));
            eventually(() -> assertThat(node.ctl("list_connections", "state")).contains("blocked"));
            app.bean(RabbitListenerEndpointRegistry.class)
                    .getListenerContainers()
                    .forEach(container -> threads.execute(container::start));

            eventually(() -> assertThat(listener.runs).containsExactlyElementsOf(Wire.ids(20)));
        }
    }

    @Test
    void anExclusiveQueueCanStillBeDeclaredAndReadThroughTheTemplate() {
        App app = start(new AnonymousQueue());
        RabbitTemplate template = app.template();
        String ofBean = app.bean(AnonymousQueue.class).getName();
        String ofAdmin = new RabbitAdmin(template).declareQueue().getName();

        for (String name : List.of(ofBean, ofAdmin)) {
            assertThat(app.bean(RabbitAdmin.class).getQueueInfo(name)).isNotNull();
            template.convertAndSend(name, "one");
            assertThat(template.receiveAndConvert(name, Conditions.PATIENCE.toMillis()))
                    .isEqualTo("one");
        }
        assertThatThrownBy(() -> template.execute(channel -> {
                    template.convertAndSend(unique("nowhere"), "still protected");
                    return true;
                }))
                .isInstanceOf(UnroutableException.class);
    }

    @Test
    void aSendInsideInvokeIsProtectedWhereTheApplicationCountsNoConfirms() {
        RabbitTemplate template = start().template();

        assertThatThrownBy(() -> template.invoke(operations -> {
                    operations.convertAndSend(unique("nowhere"), "x");
                    return true;
                }))
                .isInstanceOf(UnroutableException.class);
    }
}
