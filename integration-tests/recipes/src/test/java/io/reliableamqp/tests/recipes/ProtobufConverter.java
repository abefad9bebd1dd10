package io.reliableamqp.tests.recipes;

import com.google.protobuf.MessageLite;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.amqp.support.converter.MessageConverter;

class ProtobufConverter implements MessageConverter {
    @Override
    public Message toMessage(Object payload, MessageProperties properties) {
        properties.setContentType("application/x-protobuf");
        return new Message(((MessageLite) payload).toByteArray(), properties);
    }

    @Override
    public Object fromMessage(Message message) {
        Class<?> declared = (Class<?>) message.getMessageProperties().getInferredArgumentType();
        try {
            return declared.getMethod("parseFrom", byte[].class).invoke(null, (Object) message.getBody());
        } catch (ReflectiveOperationException e) {
            throw new MessageConversionException("The body is no " + declared.getName(), e);
        }
    }
}
